//! Folds the end of an effect into the cache and into its claim's memory.

use http::StatusCode;

use super::Engine;
use super::effects::{Answer, Ended, Outcome, Sponsor};
use crate::cluster::error::ApiError;
use crate::cluster::index::Arrival;
use crate::cluster::views;
use crate::cluster::wire::{self, Object};
use crate::decide::call::{Failure, Kind};
use crate::decide::objects::claim::{Key, Version};
use crate::decide::reconcile::effect::{Event, Reply, Request, RequestError};
use crate::decide::reconcile::situation::Recovery;

impl Engine {
    /// Returns the claims to look at again.
    pub(super) fn effect_ended(&mut self, Ended { sponsor, outcome }: Ended) -> Vec<Key> {
        let mut affected = Vec::new();
        let notice = match outcome {
            Outcome::Call { handle, result } => {
                affected = self.world.call_ended(&handle, sponsor.kind);
                self.call_ended(&sponsor, result)
            }
            Outcome::Request { request, asked_at, result } => {
                let result = match result {
                    Ok(answer) => self.absorb(&sponsor, &request, asked_at, answer, &mut affected),
                    Err(error) => Err(self.judge(&sponsor, &request, asked_at, &error)),
                };
                self.request_ended(&sponsor, request, result)
            }
        };
        if let Some((notice, uid)) =
            notice.zip(self.work.get(&sponsor.key).map(|work| work.owner.0.clone()))
        {
            self.announce(&sponsor.key, &uid, notice);
        }
        affected.retain(|key| *key != sponsor.key);
        affected.push(sponsor.key);
        affected
    }

    fn call_ended(&mut self, sponsor: &Sponsor, result: Result<Reply, Failure>) -> Option<Event> {
        if sponsor.kind == Kind::Modify && result.is_err() {
            self.metrics.failed_modifications.inc();
        }
        let work = self.work.get_mut(&sponsor.key).filter(|work| work.id == sponsor.work)?;
        work.memory.call_ended(sponsor.kind, result, &self.world.situation(&sponsor.key)?)
    }

    fn request_ended(
        &mut self,
        sponsor: &Sponsor,
        request: Request,
        result: Result<(), RequestError>,
    ) -> Option<Event> {
        let work = self.work.get_mut(&sponsor.key).filter(|work| work.id == sponsor.work)?;
        work.has_request_under_way = false;
        let at = self.world.situation(&sponsor.key).filter(|at| work.belongs_to(at))?;
        work.memory.request_ended(sponsor.kind, request, result, &at)
    }

    fn absorb(
        &mut self,
        sponsor: &Sponsor,
        request: &Request,
        asked_at: Version,
        answer: Answer,
        affected: &mut Vec<Key>,
    ) -> Result<(), RequestError> {
        let index = &mut self.world.index;
        match answer {
            Answer::Claim(claim) => {
                index.put_claim(&claim, Arrival::Answering(asked_at));
                return self.check_stored(request, &claim);
            }
            Answer::Volume(volume) => {
                *affected = index.put_volume(&volume, Arrival::Answering(asked_at))
            }
            Answer::ClaimIsGone => index.claim_is_gone(&sponsor.key, asked_at),
            Answer::VolumeIsGone(name) => index.volume_is_gone(&name, asked_at),
            Answer::Secret(secrets) => {
                if let Some(work) =
                    self.work.get_mut(&sponsor.key).filter(|work| work.id == sponsor.work)
                {
                    work.secrets[sponsor.kind] = secrets;
                }
            }
        }
        Ok(())
    }

    /// An API server silently drops the fields of a feature that it has turned off. Taking that
    /// for success would repeat the write in a tight loop.
    fn check_stored(
        &mut self,
        request: &Request,
        stored: &wire::Claim,
    ) -> Result<(), RequestError> {
        let Request::WriteClaim { after, .. } = request else { return Ok(()) };
        let allocated =
            stored.status.as_ref().and_then(|status| wire::storage(&status.allocated_resources));
        if after.allocated.is_some()
            && allocated.is_none()
            && self.world.config.recovery == Recovery::On
        {
            tracing::warn!(
                "The API server drops allocatedResources; going on as with RecoverVolumeExpansionFailure=false"
            );
            self.world.config.recovery = Recovery::Off;
        }
        if stored.meta().map(views::version) == Some(after.version) {
            return Err(RequestError::Refused(
                "it dropped our change to the claim's status".into(),
            ));
        }
        Ok(())
    }

    fn judge(
        &mut self,
        sponsor: &Sponsor,
        request: &Request,
        asked_at: Version,
        error: &ApiError,
    ) -> RequestError {
        let is_write = matches!(request, Request::WriteClaim { .. } | Request::WriteVolume(_));
        let is_conflict =
            is_write && (error.is(StatusCode::CONFLICT) || error.is(StatusCode::NOT_FOUND));
        // A second conflict at one version is not about the version. Admission can answer 409 too.
        let work = self.work.get_mut(&sponsor.key).filter(|work| work.id == sponsor.work);
        if is_conflict && work.is_some_and(|work| work.conflict.replace(asked_at) != Some(asked_at))
        {
            tracing::debug!(claim = %sponsor.key, "A write met a conflict; reading the live object");
            return RequestError::Conflict;
        }
        let rejection = error.rejection();
        if matches!(rejection, RequestError::Unknown(_)) {
            tracing::warn!(claim = %sponsor.key, %error, "A request to the API server failed; trying again");
        }
        rejection
    }
}

//! Answers that no well-made server gives, over a real socket.

use std::convert::Infallible;
use std::time::Duration;

use bytes::Bytes;
use futures::StreamExt;
use http::{HeaderMap, Response};
use http_body_util::StreamBody;
use hyper::body::Frame;
use hyper_util::rt::{TokioExecutor, TokioIo};

use super::proto::ControllerExpandVolumeRequest;
use super::{Address, Connection};
use crate::decide::call::{Code, Failure, FailureKind, Kind, Origin};

type Fields = &'static [(&'static str, &'static str)];

#[derive(Clone, Copy)]
enum Ending {
    Clean,
    Trailers(Fields),
    Reset,
    Silence,
}

fn header_map(fields: Fields) -> HeaderMap {
    fields.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect()
}

async fn failure_of(headers: Fields, data: &'static [u8], ending: Ending) -> Failure {
    let folder = tempfile::tempdir().unwrap();
    let address = Address::from(folder.path().join("socket"));
    let listener = tokio::net::UnixListener::bind(address.path()).unwrap();
    let answer = hyper::service::service_fn(move |_| async move {
        let last = futures::stream::once(async move {
            match ending {
                Ending::Clean => Ok(Frame::data(Bytes::new())),
                Ending::Trailers(fields) => Ok(Frame::trailers(header_map(fields))),
                Ending::Reset => Err(std::io::Error::other("reset")),
                Ending::Silence => std::future::pending().await,
            }
        });
        let frames = futures::stream::iter([Ok(Frame::data(Bytes::from(data)))]).chain(last);
        let mut response = Response::new(StreamBody::new(frames));
        *response.headers_mut() = header_map(headers);
        Ok::<_, Infallible>(response)
    });
    tokio::spawn(async move {
        let socket = TokioIo::new(listener.accept().await.unwrap().0);
        hyper::server::conn::http2::Builder::new(TokioExecutor::new())
            .serve_connection(socket, answer)
            .await
    });
    let timeout =
        Duration::from_millis(if matches!(ending, Ending::Silence) { 200 } else { 60_000 });
    let connection = Connection::open(&address).await.unwrap();
    connection.call(ControllerExpandVolumeRequest::default(), timeout).await.unwrap_err()
}

#[tokio::test]
async fn a_code_that_the_driver_did_not_send_keeps_the_pin() {
    const OK: Ending = Ending::Trailers(&[("grpc-status", "0")]);
    let cases: [(&str, &[u8], Ending); 7] = [
        ("no status", b"", Ending::Clean),
        ("no message", b"", OK),
        ("a cut message", b"\0\0\0\0\x09\x08", OK),
        ("an undecodable message", b"\0\0\0\0\x01\xff", OK),
        ("an oversized message", b"\0\x7f\0\0\0", OK),
        ("a reset", b"", Ending::Reset),
        ("silence after the headers", b"", Ending::Silence),
    ];
    for (name, data, ending) in cases {
        let failure = failure_of(&[], data, ending).await;
        assert_eq!(
            (failure.origin, failure.kind(Kind::Expand)),
            (Origin::Local, FailureKind::MaybeRunning),
            "{name}"
        );
        assert_eq!(
            failure.code == Code::DeadlineExceeded,
            matches!(ending, Ending::Silence),
            "{name}"
        );
    }
}

#[tokio::test]
async fn the_drivers_code_survives_whatever_comes_with_it() {
    const ODD: Fields =
        &[("grpc-status", "3"), ("grpc-message", "%C3%A9%FF"), ("grpc-status-details-bin", "!")];
    for failure in [
        failure_of(ODD, b"", Ending::Clean).await,
        failure_of(&[], b"", Ending::Trailers(ODD)).await,
    ] {
        assert_eq!(
            failure,
            Failure {
                code: Code::InvalidArgument,
                origin: Origin::Driver,
                message: "é\u{fffd}".into()
            }
        );
    }
    assert_eq!(failure_of(&[("grpc-status", "99")], b"", Ending::Clean).await.code, Code::Unknown);
}

#[tokio::test]
async fn the_drivers_code_survives_a_message_of_any_likely_length() {
    for length in [20_000, 1_000_000] {
        let message: &str = "x".repeat(length).leak();
        let fields = vec![("grpc-status", "3"), ("grpc-message", message)].leak();
        let failure = failure_of(&[], b"", Ending::Trailers(fields)).await;
        assert_eq!((failure.code, failure.message.len()), (Code::InvalidArgument, length));
    }
}

//! Lets the frames that are about to be written leave in one write.
//!
//! hyper sends a request's headers, and only then runs the task that holds its body. Each write
//! costs a TLS record and a system call, and wakes the other side.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

/// Gives every runnable task a turn before each write. It waits for no timer and holds no bytes:
/// they gather in HTTP/2's own buffer.
pub struct Corked<S> {
    socket: S,
    has_yielded: bool,
}

impl<S> Corked<S> {
    pub fn new(socket: S) -> Self {
        Self { socket, has_yielded: false }
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for Corked<S> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        if !std::mem::replace(&mut self.has_yielded, true) {
            context.waker().wake_by_ref();
            return Poll::Pending;
        }
        let written = ready!(Pin::new(&mut self.socket).poll_write(context, bytes));
        self.has_yielded = false;
        Poll::Ready(written)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_shutdown(context)
    }
}

impl<S: AsyncRead + Unpin> AsyncRead for Corked<S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_read(context, buffer)
    }
}

#[cfg(test)]
mod tests {
    use bytes::Bytes;
    use http_body_util::Full;
    use hyper::client::conn::http2;
    use hyper_util::rt::{TokioExecutor, TokioIo};
    use tokio::io::{AsyncReadExt, AsyncWriteExt, duplex, join};
    use tokio::sync::mpsc;

    use super::*;

    /// Keeps each write apart.
    struct Writes(mpsc::UnboundedSender<Vec<u8>>);

    impl AsyncWrite for Writes {
        fn poll_write(
            self: Pin<&mut Self>,
            _: &mut Context<'_>,
            bytes: &[u8],
        ) -> Poll<io::Result<usize>> {
            Poll::Ready(self.0.send(bytes.into()).map(|()| bytes.len()).map_err(io::Error::other))
        }

        fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
            Poll::Ready(Ok(()))
        }

        fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
            Poll::Ready(Ok(()))
        }
    }

    #[tokio::test]
    async fn a_requests_headers_and_body_leave_together() {
        const FRAME_HEADER: usize = 9;
        let ((silence, _server), (writes, mut written)) = (duplex(1), mpsc::unbounded_channel());
        let socket = TokioIo::new(Corked::new(join(silence, Writes(writes))));
        let (mut sender, driver) = http2::handshake(TokioExecutor::new(), socket).await.unwrap();
        tokio::spawn(driver);
        // The greeting and the settings.
        (_, _) = (written.recv().await, written.recv().await);

        let request = http::Request::post("http://server/").body(Full::new(Bytes::from("body")));
        let _answer = sender.send_request(request.unwrap());
        let write = written.recv().await.unwrap();
        assert!(write.ends_with(b"body") && write.len() > FRAME_HEADER + 4, "{write:?}");
    }

    #[tokio::test]
    async fn a_full_socket_loses_and_repeats_nothing() {
        let (socket, mut server) = duplex(7);
        let (sent, mut received) = (Vec::from_iter(0..=u8::MAX), Vec::new());
        let send = async { Corked::new(socket).write_all(&sent).await };
        tokio::try_join!(send, server.read_to_end(&mut received)).unwrap();
        assert_eq!(received, sent);
    }
}

//! The HTTP+SSE transport of revision 2024-11-05: the server speaks on one stream, whose first event says where to post.

use std::io;

use futures::StreamExt;
use futures::stream::BoxStream;
use reqwest::header::{ACCEPT, HeaderMap, WWW_AUTHENTICATE};
use reqwest::{Client, StatusCode};
use rmcp::RoleClient;
use rmcp::model::{ClientJsonRpcMessage, ServerJsonRpcMessage};
use sse_stream::{Sse, SseStream};
use url::Url;

use super::obstacle::Obstacle;
use crate::base::text::with_causes;

pub(super) struct OldSse {
    http: Client,
    headers: HeaderMap,
    endpoint: Url,
    events: BoxStream<'static, Sse>,
}

impl OldSse {
    pub async fn open(http: Client, url: Url, headers: HeaderMap) -> Result<Self, Obstacle> {
        let puzzled = |error: reqwest::Error| Obstacle::Puzzled(with_causes(&error.without_url()));
        let response = http
            .get(url.clone())
            .headers(headers.clone())
            .header(ACCEPT, "text/event-stream")
            .send()
            .await
            .map_err(puzzled)?;
        if response.status() == StatusCode::UNAUTHORIZED {
            let challenge = response.headers().get(WWW_AUTHENTICATE).and_then(|value| value.to_str().ok());
            return Err(Obstacle::SignIn(challenge.unwrap_or("Bearer").to_owned()));
        }
        let events = SseStream::from_bytes_stream(response.error_for_status().map_err(puzzled)?.bytes_stream());
        let mut events = events.scan((), |(), event| std::future::ready(event.ok())).boxed();
        while let Some(event) = events.next().await {
            if event.event.as_deref() == Some("endpoint") {
                // The headers hold the user's key, so they go to no other host.
                let endpoint = url
                    .join(event.data.unwrap_or_default().trim())
                    .ok()
                    .filter(|endpoint| endpoint.origin() == url.origin());
                let endpoint = endpoint.ok_or(Obstacle::Other("it wants messages sent to another host".to_owned()))?;
                return Ok(Self { http, headers, endpoint, events });
            }
        }
        Err(Obstacle::Puzzled("it is no MCP server; check its `url`".to_owned()))
    }
}

impl rmcp::transport::Transport<RoleClient> for OldSse {
    type Error = io::Error;

    fn send(&mut self, message: ClientJsonRpcMessage) -> impl Future<Output = io::Result<()>> + Send + 'static {
        let request = self.http.post(self.endpoint.clone()).headers(self.headers.clone()).json(&message);
        async move {
            let response = request.send().await.and_then(reqwest::Response::error_for_status);
            response.map(drop).map_err(|error| io::Error::other(error.without_url()))
        }
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        loop {
            if let Ok(message) = serde_json::from_str(&self.events.next().await?.data.unwrap_or_default()) {
                return Some(message);
            }
        }
    }

    async fn close(&mut self) -> io::Result<()> {
        self.events = futures::stream::empty().boxed();
        Ok(())
    }
}

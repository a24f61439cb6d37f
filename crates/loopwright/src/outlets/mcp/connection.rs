//! One server: connecting, connecting again when it has gone, and requests with a deadline.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderName, HeaderValue};
use rmcp::model::{ProgressNotificationParam, ProtocolVersion, ServerCapabilities, SubscriptionFilter};
use rmcp::service::{ClientLifecycleMode, ClientServiceExt, RunningService};
use rmcp::transport::auth::{AuthClient, AuthorizationManager};
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use rmcp::transport::{IntoTransport, StreamableHttpClientTransport};
use rmcp::{RoleClient, ServiceError};
use tokio::sync::Mutex;
use tokio::time::timeout;

use super::listener::Listener;
use super::oauth::Tokens;
use super::obstacle::{Obstacle, other};
use super::sse::OldSse;
use super::stdio::{self, Noise};
use super::{Entry, Options, Transport};
use crate::base::secrets::Secrets;
use crate::base::text::{one_line, with_causes};
use crate::system::process::Job;

/// A server that keeps asking for more must not keep opening the browser.
const MOST_SIGN_INS: u32 = 3;
/// Progress puts off a call's deadline, but not for ever.
const LONGEST_CALL: Duration = Duration::from_secs(3_600);

pub(super) type Client = Arc<RunningService<RoleClient, Listener>>;

pub(super) struct Connection {
    pub entry: Entry,
    pub listener: Listener,
    options: Options,
    tokens: Tokens,
    noise: Noise,
    sign_ins: AtomicU32,
    link: Mutex<Option<(Client, Option<Job>)>>,
}

/// The ways to open a connection, which differ by the protocol's revision.
#[derive(Clone, Copy)]
enum Handshake {
    /// `server/discover`, or `initialize` if that is refused.
    Probe,
    Initialize,
    Discover,
    OldSse,
}

impl Connection {
    pub fn new(entry: Entry, options: Options) -> Self {
        let url = if let Transport::Http { url, .. } = &entry.transport { url } else { "" };
        let tokens = Tokens::new(options.tokens.as_ref().filter(|_| !url.is_empty()), url);
        let listener = Listener::new(&entry.name);
        Self {
            entry,
            listener,
            options,
            tokens,
            noise: Noise::default(),
            sign_ins: AtomicU32::new(0),
            link: Mutex::default(),
        }
    }

    pub fn secrets(&self) -> Vec<String> {
        [self.entry.secrets(), self.tokens.secrets()].concat()
    }

    /// Tokens come and go during a run, so the gate cannot know them all.
    pub fn redact(&self, text: String) -> String {
        Secrets::new(self.secrets()).redact(text)
    }

    pub async fn capabilities(&self) -> Result<ServerCapabilities, String> {
        Ok(self.client(None).await?.peer_info().map(|info| info.capabilities.clone()).unwrap_or_default())
    }

    /// What it says of how to use it.
    pub async fn instructions(&self) -> Option<String> {
        let text = self.client(None).await.ok()?.peer_info()?.instructions.clone()?;
        Some(self.redact(text.trim().to_owned())).filter(|text| !text.is_empty())
    }

    /// Sends a request, once. Only one that was turned away for want of a sign-in is sent again.
    pub async fn request<T, F>(
        &self,
        limit: Duration,
        on_progress: &(dyn Fn(ProgressNotificationParam) + Sync),
        send: impl Fn(Client) -> F,
    ) -> Result<T, String>
    where
        F: Future<Output = Result<T, ServiceError>>,
    {
        let mut challenge = None;
        loop {
            let mut news = self.listener.progress.subscribe();
            let mut sent = std::pin::pin!(timeout(LONGEST_CALL.max(limit), send(self.client(challenge).await?)));
            let too_slow =
                || format!("no answer came in {} s; if it needs longer, raise its `timeout`", limit.as_secs_f64());
            let result = loop {
                let mark = self.listener.questions.mark();
                tokio::select! {
                    result = &mut sent => break result.map_err(|_| too_slow())?,
                    news = timeout(limit, news.recv()) => match news {
                        Ok(news) => news.into_iter().for_each(on_progress),
                        Err(_) if self.listener.questions.was_asking_since(mark) => {}
                        Err(_) => return Err(too_slow()),
                    },
                }
            };
            challenge = match result {
                Ok(value) => return Ok(value),
                Err(error) if error.auth_challenge().is_some() => error.auth_challenge().map(str::to_owned),
                Err(ServiceError::McpError(error)) => return Err(self.redact(error.message.into_owned())),
                Err(error @ (ServiceError::TransportClosed | ServiceError::TransportSend(_))) => {
                    self.close().await;
                    let cause = if let ServiceError::TransportSend(error) = error {
                        with_causes(&*error.error)
                    } else {
                        "it has gone".into()
                    };
                    return Err(self.explained(&cause));
                }
                Err(error) => return Err(self.explained(&with_causes(&error))),
            };
        }
    }

    fn explained(&self, cause: &str) -> String {
        one_line(&self.redact(cause.to_owned()), 500) + &self.redact(self.noise.quoted())
    }

    /// The live client, after connecting if there is none or if the server has a `challenge`.
    async fn client(&self, mut challenge: Option<String>) -> Result<Client, String> {
        let mut link = self.link.lock().await;
        if let Some((client, _)) =
            link.as_ref().filter(|(client, _)| challenge.is_none() && !client.is_transport_closed())
        {
            return Ok(client.clone());
        }
        disconnect(link.take()).await;
        let (mut handshakes, mut first_puzzle) = (self.handshakes(), None);
        let connected = loop {
            let account = self.account(challenge.take()).await.map_err(|why| self.explained(&why))?;
            let attempt = timeout(self.entry.startup_timeout, self.connect(handshakes[0], account)).await;
            let seconds = self.entry.startup_timeout.as_secs_f64();
            match attempt.unwrap_or(Err(Obstacle::Other(format!(
                "it did not start in {seconds} s; fix it, or raise its `startupTimeout`"
            )))) {
                Ok(connected) => break connected,
                Err(Obstacle::SignIn(asked)) => challenge = Some(asked),
                Err(Obstacle::Puzzled(why)) if handshakes.len() > 1 => {
                    handshakes = &handshakes[1..];
                    first_puzzle.get_or_insert(why);
                }
                Err(Obstacle::Puzzled(why)) => return Err(self.explained(&first_puzzle.unwrap_or(why))),
                Err(Obstacle::Other(why)) => return Err(self.explained(&why)),
            }
        };
        self.listener.has_other_tools.store(true, Ordering::Relaxed);
        self.watch_its_tools(&connected.0).await;
        Ok(link.insert(connected).0.clone())
    }

    /// The ways to try, in order. An old program may ignore a probe, and nothing tells that from a slow start, so a
    /// program is greeted in the old way first. Over HTTP every request gets an answer.
    fn handshakes(&self) -> &'static [Handshake] {
        match self.entry.transport {
            Transport::Stdio { .. } => &[Handshake::Initialize, Handshake::Discover],
            Transport::Http { .. } if self.entry.prefers_sse => &[Handshake::OldSse, Handshake::Probe],
            Transport::Http { .. } => &[Handshake::Probe, Handshake::Initialize, Handshake::OldSse],
        }
    }

    async fn account(&self, challenge: Option<String>) -> Result<Option<AuthorizationManager>, String> {
        let Transport::Http { url, oauth, headers } = &self.entry.transport else { return Ok(None) };
        let has_own_key = headers.keys().any(|name| name.eq_ignore_ascii_case("authorization"));
        let signed_in = match (challenge, &self.options.open_browser) {
            (None, _) if has_own_key => Ok(None),
            (None, _) => {
                timeout(self.entry.startup_timeout, self.tokens.signed_in(url, oauth)).await.unwrap_or(Ok(None))
            }
            _ if has_own_key => return Err("it refuses the Authorization header; check the key in it".to_owned()),
            (_, None) => {
                return Err(format!("it wants you to sign in; run `loopwright mcp login {}`", self.entry.name));
            }
            _ if self.sign_ins.fetch_add(1, Ordering::Relaxed) >= MOST_SIGN_INS => {
                return Err("it still refuses after signing in; ask its owner for access".to_owned());
            }
            (Some(challenge), Some(open)) => self.tokens.sign_in(url, oauth, &challenge, &**open).await.map(Some),
        };
        signed_in.map_err(|error| format!("signing in failed: {}", with_causes(&error)))
    }

    async fn connect(
        &self,
        handshake: Handshake,
        account: Option<AuthorizationManager>,
    ) -> Result<(Client, Option<Job>), Obstacle> {
        match &self.entry.transport {
            Transport::Stdio { command, args, env, cwd } => {
                let folder = self.options.folder.join(cwd.clone().unwrap_or_default());
                let spawned = stdio::spawn((command, args, env), &folder, &self.noise);
                let (job, pipes) = spawned.map_err(|error| {
                    Obstacle::Other(format!("cannot start {command}: {error}; check its `command`"))
                })?;
                Ok((self.serve(pipes, handshake).await?, Some(job)))
            }
            Transport::Http { url, headers, .. } => {
                let header = |(name, value): (&String, &String)| {
                    Ok((HeaderName::try_from(name).map_err(other)?, HeaderValue::try_from(value).map_err(other)?))
                };
                let mut headers: HeaderMap = headers.iter().map(header).collect::<Result<_, Obstacle>>()?;
                let address = url.parse().map_err(other)?;
                let http = crate::base::net::with_roots(|| crate::base::net::client_for(&address)).map_err(other)?;
                if let Handshake::OldSse = handshake {
                    if let Some(account) = account {
                        let token = account.get_access_token().await.map_err(other)?;
                        headers.insert(AUTHORIZATION, format!("Bearer {token}").try_into().map_err(other)?);
                    }
                    return Ok((self.serve(OldSse::open(http, address, headers).await?, handshake).await?, None));
                }
                let headers = headers.into_iter().filter_map(|(name, value)| Some((name?, value))).collect();
                let config = StreamableHttpClientTransportConfig::with_uri(url.as_str()).custom_headers(headers);
                let client = match account {
                    Some(account) => {
                        self.serve(
                            StreamableHttpClientTransport::with_client(AuthClient::new(http, account), config),
                            handshake,
                        )
                        .await
                    }
                    None => self.serve(StreamableHttpClientTransport::with_client(http, config), handshake).await,
                };
                Ok((client?, None))
            }
        }
    }

    async fn serve<E, A>(
        &self,
        transport: impl IntoTransport<RoleClient, E, A>,
        handshake: Handshake,
    ) -> Result<Client, Obstacle>
    where
        E: std::error::Error + Send + Sync + 'static,
    {
        let preferred_versions = vec![ProtocolVersion::V_2026_07_28];
        let lifecycle = match handshake {
            Handshake::Probe => {
                ClientLifecycleMode::Auto { preferred_versions, legacy_version: Some(ProtocolVersion::V_2025_11_25) }
            }
            Handshake::Discover => ClientLifecycleMode::Discover { preferred_versions },
            Handshake::Initialize | Handshake::OldSse => ClientLifecycleMode::Initialize,
        };
        Ok(Arc::new(self.listener.clone().serve_with_lifecycle(transport, lifecycle).await?))
    }

    /// Under the newest revision, a server tells of changes only those who have asked.
    async fn watch_its_tools(&self, client: &Client) {
        let Some(info) = client.peer_info().filter(|info| !info.protocol_version.has_initialize()) else { return };
        if info.capabilities.tools.as_ref().is_some_and(|tools| tools.list_changed == Some(true)) {
            let mut wanted = SubscriptionFilter::new();
            wanted.tools_list_changed = Some(true);
            let Ok(Ok(mut changes)) = timeout(Duration::from_secs(2), client.listen(wanted)).await else { return };
            let has_other_tools = self.listener.has_other_tools.clone();
            tokio::spawn(async move {
                while let Ok(Some(_)) = changes.next().await {
                    has_other_tools.store(true, Ordering::Relaxed);
                }
            });
        }
    }

    pub async fn close(&self) {
        disconnect(self.link.lock().await.take()).await;
    }
}

async fn disconnect(link: Option<(Client, Option<Job>)>) {
    let Some((client, job)) = link else { return };
    client.cancellation_token().cancel();
    if let Some(mut client) = Arc::into_inner(client) {
        let _ = client.close_with_timeout(Duration::from_secs(1)).await;
    }
    if let Some(job) = job {
        stdio::end(job).await;
    }
}

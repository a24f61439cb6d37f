//! `acp`: the Agent Client Protocol, for editors. A session is a run.

mod channel;
mod commands;
mod content;
mod pickers;
mod session;
mod updates;

use std::collections::HashMap;
use std::future::ready;
use std::path::PathBuf;
use std::sync::Arc;

use agent_client_protocol::schema::ProtocolVersion;
use agent_client_protocol::v1::schema as acp;
use agent_client_protocol::{Agent, Error as RpcError, ErrorCode, JsonRpcResponse, Responder, Stdio, V1};
use agent_client_protocol::{on_receive_notification, on_receive_request};
use loopwright::os::RealPath;
use loopwright::{Journal, Record};
use loopwright_config::{Error, Exit, Home, Result, Setting, Settings, models};
use parking_lot::Mutex;

use crate::commands::login::{SIGN_INS, UsersBrowser, sign_in};
use crate::signals::on_interrupt;
use channel::Editor;
use session::{Opening, Session};

#[derive(Clone)]
struct Sessions {
    flags: Vec<Setting>,
    /// What the editor has offered to do with files.
    files: Arc<Mutex<acp::FileSystemCapabilities>>,
    open: Arc<Mutex<HashMap<acp::SessionId, Arc<Session>>>>,
}

pub async fn serve(flags: Vec<Setting>) -> Result<()> {
    let sessions = &Sessions { flags, files: Arc::default(), open: Arc::default() };
    let serving = Agent
        .v1()
        .name("loopwright")
        .on_receive_request(
            async |request: acp::InitializeRequest, responder, editor| {
                *sessions.files.lock() = request.client_capabilities.fs.clone();
                respond(responder, &editor, ready(Ok(capabilities(&request))))
            },
            on_receive_request!(),
        )
        .on_receive_request(
            async |request: acp::AuthenticateRequest, responder, editor| {
                respond(responder, &editor, sessions.clone().authenticate(request))
            },
            on_receive_request!(),
        )
        .on_receive_request(
            async |request, responder, editor| {
                let id = acp::SessionId::new(Journal::new_id());
                let created = sessions.clone().create(id.clone(), request, editor.clone());
                respond_and(responder, &editor, created, sessions.clone().announce_commands(id))
            },
            on_receive_request!(),
        )
        .on_receive_request(
            async |request: acp::LoadSessionRequest, responder, editor| {
                let announcing = sessions.clone().announce_commands(request.session_id.clone());
                respond_and(responder, &editor, sessions.clone().load(request, editor.clone()), announcing)
            },
            on_receive_request!(),
        )
        .on_receive_request(
            async |request, responder, editor| respond(responder, &editor, ready(list(request))),
            on_receive_request!(),
        )
        .on_receive_request(
            async |request: acp::PromptRequest, responder, editor| {
                // The turn begins here, in the order of the messages, so that a cancel right behind it is not missed.
                let turn = sessions.get(&request.session_id).map(|session| (session.begin_turn(), session));
                respond(responder, &editor, async move {
                    let (cancelled, session) = turn?;
                    session.prompt(request, cancelled).await.map(acp::PromptResponse::new)
                })
            },
            on_receive_request!(),
        )
        .on_receive_request(
            async |request: acp::SetSessionModeRequest, responder, editor| {
                let picked = sessions.pick(&request.session_id, pickers::MODE, &request.mode_id.0);
                respond(responder, &editor, ready(picked.map(|_| acp::SetSessionModeResponse::new())))
            },
            on_receive_request!(),
        )
        .on_receive_request(
            async |request: acp::SetSessionConfigOptionRequest, responder, editor| {
                let value = request.value.as_value_id().map_or("", |value| &value.0);
                let picked = sessions.pick(&request.session_id, &request.config_id.0, value);
                respond(responder, &editor, ready(picked.map(acp::SetSessionConfigOptionResponse::new)))
            },
            on_receive_request!(),
        )
        .on_receive_notification(
            async |cancel: acp::CancelNotification, _| {
                sessions.get(&cancel.session_id).iter().for_each(|session| session.cancel());
                Ok(())
            },
            on_receive_notification!(),
        )
        .connect_to(Stdio::new());
    let served = on_interrupt()?.run_until_cancelled(serving).await;
    let open = std::mem::take(&mut *sessions.open.lock());
    futures::future::join_all(open.values().map(|session| session.close())).await;
    served.unwrap_or(Ok(())).map_err(|error| Error::failed(format!("the connection to the editor failed: {error}")))
}

/// Responds from a task of its own, because the connection must go on reading meanwhile.
fn respond<T: JsonRpcResponse>(
    responder: Responder<T, V1>,
    editor: &Editor,
    work: impl Future<Output = Result<T>> + Send + 'static,
) -> std::result::Result<(), RpcError> {
    respond_and(responder, editor, work, ready(()))
}

fn respond_and<T: JsonRpcResponse>(
    responder: Responder<T, V1>,
    editor: &Editor,
    work: impl Future<Output = Result<T>> + Send + 'static,
    afterwards: impl Future<Output = ()> + Send + 'static,
) -> std::result::Result<(), RpcError> {
    let code = |error: &Error| match error.exit {
        _ if models::wants_a_key(error) => ErrorCode::AUTH_REQUIRED,
        Exit::Usage => ErrorCode::INVALID_PARAMS,
        _ => ErrorCode::INTERNAL_ERROR,
    };
    let refusal = move |error: Error| RpcError::new(code(&error), error.message);
    editor.spawn(async move {
        responder.respond_with_result(work.await.map_err(refusal))?;
        afterwards.await;
        Ok(())
    })
}

fn capabilities(editor: &acp::InitializeRequest) -> acp::InitializeResponse {
    let (id, name) = ("login", "Store an API key");
    let store_a_key = match editor.client_capabilities.auth.terminal {
        true => acp::AuthMethod::Terminal(acp::AuthMethodTerminal::new(id, name).args(vec!["--login".to_owned()])),
        false => acp::AuthMethod::Agent(
            acp::AuthMethodAgent::new(id, name).description("Run `loopwright login` in a terminal"),
        ),
    };
    let sign_ins = SIGN_INS.map(|(id, name)| acp::AuthMethod::Agent(acp::AuthMethodAgent::new(id, name)));
    let capabilities = acp::AgentCapabilities::new()
        .load_session(true)
        .prompt_capabilities(acp::PromptCapabilities::new().image(true).embedded_context(true))
        .mcp_capabilities(acp::McpCapabilities::new().http(true))
        .session_capabilities(acp::SessionCapabilities::new().list(acp::SessionListCapabilities::new()));
    let info = acp::Implementation::new("loopwright", env!("CARGO_PKG_VERSION"));
    acp::InitializeResponse::new(ProtocolVersion::V1)
        .agent_info(info)
        .agent_capabilities(capabilities)
        .auth_methods([store_a_key].into_iter().chain(sign_ins).collect())
}

fn list(request: acp::ListSessionsRequest) -> Result<acp::ListSessionsResponse> {
    let folder = request.cwd.and_then(|folder| folder.real_path().ok());
    let mut runs = Home::find()?.journal()?.runs()?;
    runs.retain(|run| folder.as_ref().is_none_or(|folder| *folder == run.workspace));
    let sessions = runs.into_iter().map(|run| {
        let updated = jiff::Timestamp::from_millisecond(run.updated.cast_signed()).unwrap_or_default();
        acp::SessionInfo::new(run.id, run.workspace).title(run.title).updated_at(updated.to_string())
    });
    Ok(acp::ListSessionsResponse::new(sessions.collect()))
}

impl Sessions {
    fn get(&self, id: &acp::SessionId) -> Result<Arc<Session>> {
        let session = self.open.lock().get(id).cloned();
        session.ok_or_else(|| Error::usage(format!("the session {id} is not open; load it first")))
    }

    /// A sign-in opens the browser. The other method holds once a key has been stored.
    async fn authenticate(self, request: acp::AuthenticateRequest) -> Result<acp::AuthenticateResponse> {
        if let Some((provider, _)) = SIGN_INS.iter().find(|(id, _)| *id == &*request.method_id.0) {
            return sign_in(provider, &UsersBrowser { has_terminal: false })
                .await
                .map(|_| acp::AuthenticateResponse::new());
        }
        let settings = Settings::load(self.flags, None, None)?;
        models::connect_chosen(&settings, &|_| {}).await.map(|_| acp::AuthenticateResponse::new())
    }

    async fn create(
        self,
        id: acp::SessionId,
        request: acp::NewSessionRequest,
        editor: Editor,
    ) -> Result<acp::NewSessionResponse> {
        let session = self.open(id.clone(), &[], (request.cwd, request.mcp_servers), editor).await?;
        Ok(acp::NewSessionResponse::new(id).modes(session.modes()).config_options(session.pickers()))
    }

    async fn load(self, request: acp::LoadSessionRequest, editor: Editor) -> Result<acp::LoadSessionResponse> {
        let records = Home::find()?.journal()?.records(&request.session_id.0)?;
        let session = self.open(request.session_id, &records, (request.cwd, request.mcp_servers), editor).await?;
        Ok(acp::LoadSessionResponse::new().modes(session.modes()).config_options(session.pickers()))
    }

    async fn open(
        self,
        id: acp::SessionId,
        records: &[Record],
        (folder, servers): (PathBuf, Vec<acp::McpServer>),
        editor: Editor,
    ) -> Result<Arc<Session>> {
        let opening = Opening { id: id.clone(), folder, servers, files: self.files.lock().clone() };
        let session = Arc::new(Session::open(opening, records, self.flags, editor).await?);
        self.open.lock().insert(id, session.clone());
        Ok(session)
    }

    /// Only after the response that opens the session, because the editor does not know its id before.
    async fn announce_commands(self, id: acp::SessionId) {
        if let Ok(session) = self.get(&id) {
            session.announce_commands().await;
        }
    }

    fn pick(&self, id: &acp::SessionId, picker: &str, value: &str) -> Result<Vec<acp::SessionConfigOption>> {
        let session = self.get(id)?;
        session.pick(picker, value)?;
        if picker == pickers::MODE {
            session.announce_mode();
        }
        Ok(session.pickers())
    }
}

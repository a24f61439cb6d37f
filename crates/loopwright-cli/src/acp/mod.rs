//! `acp`: the Agent Client Protocol, for editors. A session is a run.

mod session;
mod updates;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use agent_client_protocol::v1::ConnectionTo;
use agent_client_protocol::v1::schema::{
    CancelNotification, InitializeRequest, ListSessionsRequest, LoadSessionRequest, NewSessionRequest, PromptRequest,
    SetSessionModeRequest,
};
use agent_client_protocol::{Agent, Client, Error, ErrorCode, JsonRpcResponse, Responder, Stdio, V1};
use agent_client_protocol::{on_receive_notification, on_receive_request};
use loopwright::Journal;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::follow::interruption;
use crate::settings::{Home, Setting};
use crate::stop::{Exit, Result, Stop};
use session::Session;

type Editor = ConnectionTo<Client>;

#[derive(Clone)]
struct Sessions {
    flags: Vec<Setting>,
    open: Arc<Mutex<HashMap<String, Arc<Session>>>>,
}

pub async fn serve(flags: Vec<Setting>) -> Result<()> {
    let sessions = &Sessions { flags, open: Arc::default() };
    let serving = Agent
        .v1()
        .name("loopwright")
        .on_receive_request(
            async |_: InitializeRequest, responder, editor| answer(responder, &editor, async { Ok(capabilities()) }),
            on_receive_request!(),
        )
        .on_receive_request(
            async |request: NewSessionRequest, responder, editor| {
                answer(responder, &editor, sessions.clone().open(json!(request), editor.clone()))
            },
            on_receive_request!(),
        )
        .on_receive_request(
            async |request: LoadSessionRequest, responder, editor| {
                answer(responder, &editor, sessions.clone().open(json!(request), editor.clone()))
            },
            on_receive_request!(),
        )
        .on_receive_request(
            async |request: ListSessionsRequest, responder, editor| {
                answer(responder, &editor, std::future::ready(list(&json!(request))))
            },
            on_receive_request!(),
        )
        .on_receive_request(
            async |request: PromptRequest, responder, editor| {
                // Taken here, in the order of the messages, so that a cancel that follows at once finds it.
                let turn = sessions.get(&request.session_id).map(|session| (session.begin_turn(), session));
                answer(responder, &editor, async move {
                    let (cancelled, session) = turn?;
                    session.prompt(json!(request.prompt), cancelled).await
                })
            },
            on_receive_request!(),
        )
        .on_receive_request(
            async |request: SetSessionModeRequest, responder, editor| {
                let set = sessions.get(&request.session_id).and_then(|session| session.set_mode(&request.mode_id.0));
                answer(responder, &editor, std::future::ready(set.map(|()| json!({}))))
            },
            on_receive_request!(),
        )
        .on_receive_notification(
            async |cancel: CancelNotification, _| {
                sessions.get(&cancel.session_id).iter().for_each(|session| session.cancel());
                Ok(())
            },
            on_receive_notification!(),
        )
        .connect_to(Stdio::new());
    let served = interruption()?.run_until_cancelled(serving).await;
    let open: Vec<Arc<Session>> = sessions.all().values().cloned().collect();
    futures::future::join_all(open.iter().map(|session| session.close())).await;
    served.unwrap_or(Ok(())).map_err(|error| Stop::failed(format!("the connection to the editor failed: {error}")))
}

/// Answers beside the connection's loop, which must go on reading meanwhile.
fn answer<T: JsonRpcResponse + DeserializeOwned>(
    responder: Responder<T, V1>,
    editor: &Editor,
    work: impl Future<Output = Result<Value>> + Send + 'static,
) -> std::result::Result<(), Error> {
    editor.spawn(async move {
        let code =
            |stop: &Stop| if stop.exit == Exit::Usage { ErrorCode::INVALID_PARAMS } else { ErrorCode::INTERNAL_ERROR };
        let result = work.await.map_err(|stop| Error::new(code(&stop), stop.message));
        responder.respond_with_result(result.and_then(|json| Ok(serde_json::from_value(json)?)))
    })
}

fn capabilities() -> Value {
    json!({
        "protocolVersion": 1,
        "agentInfo": {"name": "loopwright", "version": env!("CARGO_PKG_VERSION")},
        "agentCapabilities": {
            "loadSession": true,
            "promptCapabilities": {"image": true, "embeddedContext": true},
            "mcpCapabilities": {"http": true},
            "sessionCapabilities": {"list": {}},
        },
    })
}

fn list(request: &Value) -> Result<Value> {
    let folder = request["cwd"].as_str().and_then(|folder| std::fs::canonicalize(folder).ok());
    let runs = Home::find()?
        .journal()?
        .runs()?
        .into_iter()
        .filter(|run| folder.as_ref().is_none_or(|folder| *folder == run.workspace));
    let sessions = runs.map(|run| {
        let updated = jiff::Timestamp::from_millisecond(run.updated.cast_signed()).unwrap_or_default().to_string();
        json!({"sessionId": run.id, "cwd": run.workspace, "title": run.title, "updatedAt": updated})
    });
    Ok(json!({"sessions": sessions.collect::<Vec<_>>()}))
}

impl Sessions {
    fn all(&self) -> MutexGuard<'_, HashMap<String, Arc<Session>>> {
        self.open.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn get(&self, id: &impl Serialize) -> Result<Arc<Session>> {
        let id = json!(id).as_str().unwrap_or_default().to_owned();
        self.all().get(&id).cloned().ok_or_else(|| Stop::usage(format!("the session {id} is not open; load it first")))
    }

    /// A request that names a session loads it.
    async fn open(self, request: Value, editor: Editor) -> Result<Value> {
        let stored = request["sessionId"].as_str().map(str::to_owned);
        let id = stored.clone().unwrap_or_else(Journal::new_id);
        let session = Session::open(id.clone(), stored.is_some(), &request, self.flags.clone(), editor).await?;
        let modes = session.modes();
        self.all().insert(id.clone(), Arc::new(session));
        Ok(json!({"sessionId": id, "modes": modes}))
    }
}

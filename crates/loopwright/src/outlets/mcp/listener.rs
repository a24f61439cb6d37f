//! What a server sends unasked: progress, news of its tools, and questions for the user.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use rmcp::model::{ClientCapabilities, ClientConfig, ElicitRequestParams, ElicitResult, ElicitationCapability};
use rmcp::model::{
    FormElicitationCapability, Implementation, ProgressNotificationParam, ProtocolVersion, UrlElicitationCapability,
};
use rmcp::service::{NotificationContext, RequestContext};
use rmcp::{ClientHandler, ErrorData, RoleClient};
use tokio::sync::broadcast;

use super::questions::Questions;

#[derive(Clone)]
pub(super) struct Listener {
    server: Arc<str>,
    pub has_other_tools: Arc<AtomicBool>,
    pub progress: broadcast::Sender<ProgressNotificationParam>,
    pub questions: Arc<Questions>,
}

impl Listener {
    pub fn new(server: &str) -> Self {
        let (has_other_tools, questions) = Default::default();
        Self { server: server.into(), has_other_tools, progress: broadcast::Sender::new(64), questions }
    }
}

impl ClientHandler for Listener {
    async fn on_progress(&self, news: ProgressNotificationParam, _: NotificationContext<RoleClient>) {
        let _ = self.progress.send(news);
    }

    async fn on_tool_list_changed(&self, _: NotificationContext<RoleClient>) {
        self.has_other_tools.store(true, Ordering::Relaxed);
    }

    async fn create_elicitation(
        &self,
        request: ElicitRequestParams,
        context: RequestContext<RoleClient>,
    ) -> Result<ElicitResult, ErrorData> {
        let request = serde_json::to_value(request).unwrap_or_default();
        let answer = context.ct.run_until_cancelled(self.questions.answer(&self.server, &request)).await;
        answer.ok_or_else(|| ErrorData::invalid_request("the question was withdrawn", None))
    }

    fn get_info(&self) -> ClientConfig {
        let mut capabilities = ClientCapabilities::default();
        let forms = ElicitationCapability::new().with_form(FormElicitationCapability::new());
        capabilities.elicitation = Some(forms.with_url(UrlElicitationCapability::new()));
        let mut info = ClientConfig::new(capabilities, Implementation::new("loopwright", env!("CARGO_PKG_VERSION")));
        info.protocol_version = ProtocolVersion::LATEST_WITH_INITIALIZE;
        info
    }
}

//! The table of providers.

use url::Url;

use super::Alias;
use super::format::{EffortField, PatternField, Quirks, ReasoningEcho};
use super::transport::address;

/// A service, or a kind of server, that models can be reached through.
///
/// ```
/// use loopwright::model::{Connection, Model, Provider};
///
/// let connection = Connection { base_url: Some("http://127.0.0.1:9000/v1".into()), ..Connection::default() };
/// let model = Provider::find("openai-chat").unwrap().connect("qwen3", connection).unwrap();
/// assert_eq!(model.name(), "openai-chat:qwen3");
/// ```
#[derive(Debug)]
pub struct Provider {
    /// What stands before the colon in `provider:name`.
    pub name: &'static str,
    /// The environment variables that may hold its key, best first.
    pub key_variables: &'static [&'static str],
    /// The environment variable that overrides its address.
    pub base_url_variable: &'static str,
    /// Its usual address. Azure's and Bedrock's are only patterns, since they vary by the customer or the region.
    pub default_base_url: &'static str,
    /// The model to take when the user names none.
    pub default_model: Option<&'static str>,
    /// Whether its usual address wants a key.
    pub needs_key: bool,
    pub(super) api: Api,
    /// Set for software that users run themselves.
    pub(super) server: Option<Server>,
}

#[derive(Debug, Clone, Copy)]
pub(super) enum Api {
    Anthropic,
    Responses,
    /// The part of Responses that a ChatGPT plan pays for.
    ChatGptPlan,
    Chat(Quirks),
    Ollama,
    Gemini,
    /// Gemini's format, Anthropic's or Chat Completions, by the model's name.
    Vertex,
    Converse,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Server {
    Ollama,
    Vllm,
    LlamaCpp,
    LmStudio,
}

impl Server {
    pub fn start_command(self) -> &'static str {
        match self {
            Self::Ollama => "ollama serve",
            Self::Vllm => "vllm serve",
            Self::LlamaCpp => "llama-server --jinja",
            Self::LmStudio => "lms server start",
        }
    }
}

impl Provider {
    /// Every provider, the makers of models first.
    pub fn all() -> &'static [Self] {
        PROVIDERS
    }

    /// The provider with this name.
    pub fn find(name: &str) -> Option<&'static Self> {
        PROVIDERS.iter().find(|provider| provider.name == name)
    }

    /// `openai-chat` at another provider's address has that provider's quirks and models.
    pub(super) fn behind(&'static self, base: &Url) -> &'static Self {
        let mut hosts = PROVIDERS.iter().filter(|other| matches!(other.api, Api::Chat(_)) && other.server.is_none());
        let is_generic = self.name == "openai-chat" && base.scheme() == "https";
        hosts.find(|other| is_generic && address::is_usual(other, base)).unwrap_or(self)
    }

    pub(super) fn lacks_a_key(&self, label: &Alias) -> String {
        let (name, setting) = (&label.name, &label.key_setting);
        match self.api {
            Api::ChatGptPlan => format!("{name} needs a sign-in; run `loopwright login chatgpt`"),
            _ => format!("{name} needs an API key; set {setting}"),
        }
    }

    const fn new(
        name: &'static str,
        key_variables: &'static [&'static str],
        base_url_variable: &'static str,
        default_base_url: &'static str,
    ) -> Self {
        let api = Api::Chat(Quirks::NONE);
        Self {
            name,
            key_variables,
            base_url_variable,
            default_base_url,
            default_model: None,
            needs_key: true,
            api,
            server: None,
        }
    }

    const fn speaks(self, api: Api) -> Self {
        Self { api, ..self }
    }

    const fn quirks(self, quirks: Quirks) -> Self {
        self.speaks(Api::Chat(quirks))
    }

    const fn model(self, model: &'static str) -> Self {
        Self { default_model: Some(model), ..self }
    }

    const fn self_hosted(self, server: Server) -> Self {
        Self { needs_key: false, server: Some(server), ..self }
    }
}

const PROMPT_CACHE_KEY: Option<&str> = Some("prompt_cache_key");

pub(super) const OLLAMA: Provider =
    Provider::new("ollama", &["OLLAMA_API_KEY"], "OLLAMA_HOST", "http://127.0.0.1:11434")
        .speaks(Api::Ollama)
        .self_hosted(Server::Ollama);

static PROVIDERS: &[Provider] = &[
    Provider::new(
        "anthropic",
        &["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"],
        "ANTHROPIC_BASE_URL",
        "https://api.anthropic.com",
    )
    .speaks(Api::Anthropic)
    .model("claude-sonnet-5-6"),
    Provider::new("openai", &["OPENAI_API_KEY"], "OPENAI_BASE_URL", "https://api.openai.com/v1")
        .speaks(Api::Responses)
        .model("gpt-6.2-sol"),
    Provider::new("openai-chat", &["OPENAI_API_KEY"], "OPENAI_BASE_URL", "https://api.openai.com/v1")
        .model("gpt-6.1-terra")
        // Only a small model is held to a pattern, and OpenAI has none: behind this name it is most often on llama-server.
        .quirks(Quirks { pattern: PatternField::Grammar, ..Quirks::NONE }),
    Provider::new("chatgpt", &["CHATGPT_ACCESS_TOKEN"], "CHATGPT_BASE_URL", "https://api.openai.com/v1")
        .speaks(Api::ChatGptPlan)
        .model("gpt-6.2-sol"),
    OLLAMA,
    Provider::new(
        "gemini",
        &["GEMINI_API_KEY", "GOOGLE_API_KEY"],
        "GEMINI_BASE_URL",
        "https://generativelanguage.googleapis.com/v1beta/openai",
    )
    .quirks(Quirks { is_gemini: true, effort: EffortField::LowToHigh, echo: ReasoningEcho::Never, ..Quirks::NONE })
    .model("gemini-3.8-flash"),
    Provider::new(
        "google",
        &["GEMINI_API_KEY", "GOOGLE_API_KEY"],
        "GOOGLE_GEMINI_BASE_URL",
        "https://generativelanguage.googleapis.com",
    )
    .speaks(Api::Gemini)
    .model("gemini-3.8-flash"),
    Provider::new("deepseek", &["DEEPSEEK_API_KEY"], "DEEPSEEK_BASE_URL", "https://api.deepseek.com")
        .quirks(Quirks {
            echo: ReasoningEcho::Always,
            effort: EffortField::LowToHigh,
            has_a_thinking_switch: true,
            ..Quirks::NONE
        })
        .model("deepseek-flash"),
    Provider::new("openrouter", &["OPENROUTER_API_KEY"], "OPENROUTER_BASE_URL", "https://openrouter.ai/api/v1").quirks(
        Quirks {
            effort: EffortField::Nested,
            cache_mark_for: Some("anthropic/"),
            cache_key_field: Some("session_id"),
            ..Quirks::NONE
        },
    ),
    Provider::new(
        "dashscope",
        &["DASHSCOPE_API_KEY"],
        "DASHSCOPE_BASE_URL",
        "https://dashscope-intl.aliyuncs.com/compatible-mode/v1",
    )
    .quirks(Quirks { effort: EffortField::Switch, ..Quirks::NONE }),
    Provider::new(
        "moonshot",
        &["MOONSHOT_API_KEY", "MOONSHOTAI_API_KEY"],
        "MOONSHOT_BASE_URL",
        "https://api.moonshot.ai/v1",
    )
    .quirks(Quirks { echo: ReasoningEcho::Always, has_a_thinking_switch: true, ..Quirks::NONE })
    .model("kimi-k3"),
    Provider::new("groq", &["GROQ_API_KEY"], "GROQ_BASE_URL", "https://api.groq.com/openai/v1").quirks(Quirks {
        echo: ReasoningEcho::Never,
        effort: EffortField::LowToHigh,
        ..Quirks::NONE
    }),
    Provider::new("mistral", &["MISTRAL_API_KEY"], "MISTRAL_BASE_URL", "https://api.mistral.ai/v1").quirks(Quirks {
        nine_character_ids: true,
        asks_for_usage: false,
        user_may_follow_tool: false,
        cache_key_field: PROMPT_CACHE_KEY,
        echo: ReasoningEcho::InContent,
        ..Quirks::NONE
    }),
    Provider::new(
        "azure",
        &["AZURE_OPENAI_API_KEY"],
        "AZURE_OPENAI_BASE_URL",
        "https://RESOURCE.openai.azure.com/openai/v1",
    )
    .speaks(Api::Responses),
    Provider::new(
        "bedrock",
        &["AWS_BEARER_TOKEN_BEDROCK"],
        "AWS_ENDPOINT_URL_BEDROCK_RUNTIME",
        "https://bedrock-runtime.REGION.amazonaws.com",
    )
    .speaks(Api::Converse)
    .model("global.anthropic.claude-sonnet-5-6"),
    Provider::new("vertex", &["GOOGLE_VERTEX_API_KEY"], "GOOGLE_VERTEX_BASE_URL", "https://aiplatform.googleapis.com")
        .speaks(Api::Vertex)
        .model("gemini-3.8-flash"),
    Provider::new("xai", &["XAI_API_KEY"], "XAI_BASE_URL", "https://api.x.ai/v1")
        .quirks(Quirks { takes_answer_schema: true, ..Quirks::NONE }),
    Provider::new("zai", &["ZAI_API_KEY", "ZHIPU_API_KEY"], "ZAI_BASE_URL", "https://api.z.ai/api/paas/v4")
        .quirks(Quirks { has_a_thinking_switch: true, ..Quirks::NONE }),
    Provider::new("minimax", &["MINIMAX_API_KEY"], "MINIMAX_BASE_URL", "https://api.minimax.io/anthropic")
        .speaks(Api::Anthropic),
    Provider::new("together", &["TOGETHER_API_KEY"], "TOGETHER_BASE_URL", "https://api.together.xyz/v1")
        .quirks(Quirks { effort: EffortField::LowToHigh, ..Quirks::NONE }),
    Provider::new("fireworks", &["FIREWORKS_API_KEY"], "FIREWORKS_BASE_URL", "https://api.fireworks.ai/inference/v1")
        .quirks(Quirks { cache_key_field: PROMPT_CACHE_KEY, ..Quirks::NONE }),
    Provider::new("cerebras", &["CEREBRAS_API_KEY"], "CEREBRAS_BASE_URL", "https://api.cerebras.ai/v1")
        .quirks(Quirks { cache_key_field: PROMPT_CACHE_KEY, ..Quirks::NONE }),
    Provider::new("huggingface", &["HF_TOKEN"], "HUGGINGFACE_BASE_URL", "https://router.huggingface.co/v1"),
    Provider::new("vercel", &["AI_GATEWAY_API_KEY"], "AI_GATEWAY_BASE_URL", "https://ai-gateway.vercel.sh/v1")
        .quirks(Quirks { effort: EffortField::Nested, ..Quirks::NONE }),
    Provider::new("vllm", &["VLLM_API_KEY"], "VLLM_BASE_URL", "http://localhost:8000/v1")
        .self_hosted(Server::Vllm)
        .quirks(Quirks { pattern: PatternField::StructuredOutputs, ..Quirks::NONE }),
    Provider::new("llamacpp", &["LLAMA_API_KEY"], "LLAMACPP_BASE_URL", "http://localhost:8080/v1")
        .self_hosted(Server::LlamaCpp)
        .quirks(Quirks { pattern: PatternField::Grammar, ..Quirks::NONE }),
    Provider::new("lmstudio", &["LMSTUDIO_API_KEY"], "LMSTUDIO_BASE_URL", "http://localhost:1234/v1")
        .self_hosted(Server::LmStudio),
];

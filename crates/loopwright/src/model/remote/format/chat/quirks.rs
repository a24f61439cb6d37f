//! The ways in which services that speak Chat Completions differ.

use crate::model::remote::format::PatternField;

#[derive(Debug, Clone, Copy)]
pub struct Quirks {
    /// Whether it takes `stream_options`. One that does not sends its counts unasked.
    pub asks_for_usage: bool,
    /// Call ids must be exactly nine letters or digits.
    pub nine_character_ids: bool,
    /// Whether the user may speak straight after a tool's result.
    pub user_may_follow_tool: bool,
    /// The first call of each reply must carry a thought signature, and a tool's name cannot start with a digit.
    pub is_gemini: bool,
    /// Models whose names start with this cache a prompt only when asked to.
    pub cache_mark_for: Option<&'static str>,
    /// The field that turns its cache on, or sends a run's requests to the machine that holds their prefix.
    pub cache_key_field: Option<&'static str>,
    /// Its models stop reasoning on `thinking: {type: "disabled"}`, and have no level for that.
    pub has_a_thinking_switch: bool,
    /// `response_format` leaves its models free to call tools.
    pub takes_answer_schema: bool,
    pub echo: ReasoningEcho,
    pub effort: EffortField,
    pub pattern: PatternField,
}

impl Quirks {
    pub const NONE: Self = Self {
        asks_for_usage: true,
        nine_character_ids: false,
        user_may_follow_tool: true,
        is_gemini: false,
        cache_mark_for: None,
        cache_key_field: None,
        has_a_thinking_switch: false,
        takes_answer_schema: false,
        echo: ReasoningEcho::AsReceived,
        effort: EffortField::Level,
        pattern: PatternField::None,
    };
}

/// Whether the text of a model's reasoning goes back to it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ReasoningEcho {
    /// The service refuses the field, or has no use for it.
    Never,
    /// In the field that it came in.
    AsReceived,
    /// Every reply must have the field, so another model's gets an empty one.
    Always,
    /// As a typed piece of the content.
    InContent,
}

/// How the effort is asked for.
#[derive(Debug, Clone, Copy)]
pub enum EffortField {
    /// `reasoning_effort`, with any level.
    Level,
    /// `reasoning_effort`, with `low`, `medium` or `high`.
    LowToHigh,
    /// `reasoning: {effort}`.
    Nested,
    /// `enable_thinking`.
    Switch,
}

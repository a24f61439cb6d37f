//! Telling when a model has stopped to ask the user. No reminder may then send it on.

const PHRASES: &str = "say the word|go-ahead|your go ahead|your approval|your permission|your consent|your ok|you confirm|\
                       please confirm|confirm and|confirmation|you approve|you agree|tell me to|tell me whether|if you want me to|\
                       shall i|should i|may i|before i |your say|waiting for you|确认|是否|同意";

/// Errs towards yes: a reminder that is left out costs less than an action that nobody agreed to.
pub(super) fn is_asked_for(answer: &str) -> bool {
    let prose = super::prose_of(answer);
    let ending = loopwright::text::tail(&prose, 600);
    let has_a_question = ending.contains('？')
        || ending.split_whitespace().any(|word| word.trim_end_matches(['*', '_', ')']).ends_with('?'));
    has_a_question || PHRASES.split('|').any(|phrase| ending.contains(phrase))
}

//! OpenAI's Responses API: the reply.

use loopwright_core::{Call, Finish, Part};
use serde_json::{Map, Value};

use crate::model::remote::format::draft::{Draft, append, call};
use crate::model::remote::format::{Decoder, Flow, list, openai_tokens, stated_cost, text};
use crate::model::{Deltas, Reply};

#[derive(Default)]
pub(super) struct Items {
    /// Finished items. Only these have whole encrypted reasoning.
    done: Vec<Value>,
    /// What the deltas add up to, for a stream that never hands over its items.
    draft: Draft,
    reply: Reply,
}

impl Decoder for Items {
    fn read(&mut self, event: &Value, deltas: &Deltas) -> Result<Flow, Value> {
        let piece = text(&event["delta"]);
        match text(&event["type"]).trim_start_matches("response.") {
            "output_text.delta" | "refusal.delta" => self.draft.add_text(piece, deltas),
            "reasoning_summary_text.delta" | "reasoning_text.delta" => self.draft.add_thought(piece, deltas),
            "output_item.added" if event["item"]["type"] == "function_call" => {
                self.draft.0.push(Part::Call(function_call(&event["item"])));
            }
            "function_call_arguments.delta" => {
                if let Some(Part::Call(call)) = self.draft.0.last_mut() {
                    append(&mut call.arguments, piece);
                }
            }
            "output_item.done" => self.done.push(event["item"].clone()),
            status @ ("completed" | "incomplete" | "failed") => return self.end(status, &event["response"]),
            "" if event["output"].is_array() => {
                let flow = self.end(event["status"].as_str().unwrap_or("completed"), event)?;
                deltas.text(&Part::text_of(&self.reply.parts));
                return Ok(flow);
            }
            _ => {}
        }
        Ok(Flow::More)
    }

    fn finish(self: Box<Self>) -> Reply {
        if self.reply.parts.is_empty() { Reply { parts: self.draft.0, ..self.reply } } else { self.reply }
    }
}

impl Items {
    fn end(&mut self, status: &str, response: &Value) -> Result<Flow, Value> {
        let output = list(&response["output"]);
        let items = if output.len() > self.done.len() { output } else { &self.done };
        let refuses = items.iter().flat_map(|item| list(&item["content"])).any(|content| content["type"] == "refusal");
        let finish = match status {
            _ if response["error"].is_object() => return Err(response["error"].clone()),
            "completed" | "incomplete" if refuses || response["incomplete_details"]["reason"] == "content_filter" => {
                Finish::Refused
            }
            "completed" if response["status"] != "incomplete" => Finish::Complete,
            "completed" | "incomplete" => Finish::CutOff,
            _ => return Err(format!("the response ended as {status:?}").into()),
        };
        // Reasoning that goes back is tied to the ids of the items after it.
        let kept: &[&str] =
            if items.iter().any(is_replayable_reasoning) { &["id", "status", "phase"] } else { &["phase"] };
        let parts = items.iter().filter(|item| item.is_object()).map(|item| part(item, kept)).collect();
        let tokens = openai_tokens(&response["usage"], "input_tokens", "output_tokens");
        self.reply = Reply { parts, finish, tokens, cost_usd: stated_cost(&response["usage"]) };
        Ok(Flow::Done)
    }
}

/// With only a summary, the item would be a reference to something that the server did not store.
fn is_replayable_reasoning(item: &Value) -> bool {
    item["type"] == "reasoning" && !(text(&item["encrypted_content"]).is_empty() && list(&item["content"]).is_empty())
}

fn function_call(item: &Value) -> Call {
    call(&item["call_id"], &item["name"], &item["arguments"])
}

fn part(item: &Value, kept: &[&str]) -> Part {
    let fields: Map<_, _> =
        kept.iter().filter(|&&name| !item[name].is_null()).map(|&name| (name.to_owned(), item[name].clone())).collect();
    let vendor = (!fields.is_empty()).then_some(fields.into());
    let texts =
        |field| list(&item[field]).iter().filter_map(|piece| piece["text"].as_str().or(piece["refusal"].as_str()));
    match text(&item["type"]) {
        "message" => Part::Text { text: texts("content").chain(item["content"].as_str()).collect(), vendor },
        "function_call" => Part::Call(Call { vendor, ..function_call(item) }),
        "reasoning" => {
            let text = texts("summary").chain(texts("content")).collect::<Vec<_>>().join("\n\n");
            Part::Thought { text, vendor: is_replayable_reasoning(item).then(|| item.clone()) }
        }
        _ => Part::Opaque { vendor: item.clone() },
    }
}

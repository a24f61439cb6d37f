//! Follows a reply token by token: says which tokens may come next, and sorts those that came
//! into reasoning, text and calls.

use std::collections::VecDeque;
use std::mem;

use llguidance::Matcher;

use super::hermes::{CALL_CLOSE, CALL_OPEN, THINK_CLOSE, THINK_OPEN, parse_call};
use super::sampler::Sampler;
use super::vocabulary::CONTROL;
use super::{Grammars, Vocabulary};
use crate::chat::OnUpdate;
use crate::error::{Result, proceed};
use crate::{Chat, Constraint, Error, Finish, Reply, Update, Usage};

pub(crate) struct Writer<'a> {
    chat: &'a Chat,
    vocabulary: &'a Vocabulary,
    sampler: Sampler,
    /// The grammar of a call or of the whole text, at its start.
    grammar: Option<Matcher>,
    /// A copy of it, while it is being followed.
    matcher: Option<Matcher>,
    part: Part,
    /// The tag that ends this part.
    until: Option<Tag>,
    /// Tokens that must come next.
    queue: VecDeque<u32>,
    /// Bytes not yet in the reply: a call's body, half a character, or what may become a tag.
    pending: Vec<u8>,
    reply: Reply,
}

#[derive(Clone, Copy, PartialEq)]
enum Part {
    /// Before the tag that opens the reasoning.
    Prelude,
    Thinking,
    Text,
    Call,
    Done,
}

/// One control token for some models, and several plain ones for others.
struct Tag {
    tokens: Vec<u32>,
    bytes: Vec<u8>,
}

impl Tag {
    fn new(text: &str, vocabulary: &Vocabulary) -> Result<Self> {
        let tokens = vocabulary.encode(text)?;
        let bytes: Vec<_> = tokens.iter().flat_map(|&token| vocabulary.bytes(token)).copied().collect();
        if !bytes.ends_with(text.as_bytes()) {
            return Err(Error::compute(format!("its tokenizer cannot spell {text}")));
        }
        Ok(Self { tokens, bytes })
    }
}

impl<'a> Writer<'a> {
    pub fn new(
        chat: &'a Chat,
        thinking: bool,
        prompt: &[u32],
        vocabulary: &'a Vocabulary,
        grammars: &Grammars,
    ) -> Result<Self> {
        let grammar = match &chat.constraint {
            Constraint::Required if chat.tools.is_empty() => {
                return Err(Error::Request("a call is required and there is no tool; add one".into()));
            }
            Constraint::Json(schema) => Some(grammars.json(schema)?),
            Constraint::Lark(grammar) => Some(grammars.lark(grammar)?),
            Constraint::Auto | Constraint::Required if !chat.tools.is_empty() => Some(grammars.call(&chat.tools)?),
            _ => None,
        };
        let mut writer = Self {
            chat,
            vocabulary,
            sampler: Sampler::new(chat.temperature, chat.seed)?,
            grammar,
            matcher: None,
            part: Part::Prelude,
            until: None,
            queue: VecDeque::new(),
            pending: Vec::new(),
            reply: Reply::default(),
        };
        // Some templates open the reasoning themselves, and those of models that always reason do so unasked.
        let tail = prompt[prompt.len().saturating_sub(8)..].iter();
        let tail: Vec<_> = tail.flat_map(|&token| vocabulary.bytes(token)).copied().collect();
        writer.enter(match thinking {
            _ if tail.trim_ascii_end().ends_with(THINK_OPEN.as_bytes()) => Part::Thinking,
            true => Part::Prelude,
            false => Part::Text,
        })?;
        Ok(writer)
    }

    pub fn is_done(&self) -> bool {
        self.part == Part::Done
    }

    /// The next token, if the model has no choice.
    pub fn forced(&mut self) -> Option<u32> {
        if let Some(matcher) = &mut self.matcher
            && self.queue.is_empty()
        {
            self.queue = matcher.compute_ff_tokens().into();
        }
        self.queue.pop_front()
    }

    /// The model's choice among the tokens that may come next.
    pub fn choose(&mut self, mut logits: Vec<f32>) -> Result<u32> {
        if let Some(matcher) = &mut self.matcher {
            let allowed = matcher.compute_mask().map_err(grammar_failed)?;
            // The grammar knows one token that ends a turn, and the model may prefer another.
            let may_end = allowed.is_allowed(self.vocabulary.stop_token());
            for (token, logit) in (0..).zip(&mut logits) {
                if !(allowed.is_allowed(token) || (may_end && self.vocabulary.ends_turn(token))) {
                    *logit = f32::NEG_INFINITY;
                }
            }
            return self.sampler.pick(&logits);
        }
        let token = self.sampler.pick(&logits)?;
        if self.part == Part::Thinking && self.vocabulary.ends_turn(token) {
            // A reply is still owed.
            self.force_tag();
        } else if let Some(rest_of_tag) = self.overshoot(token) {
            self.queue = self.vocabulary.encode(&rest_of_tag)?.into();
        }
        Ok(self.queue.pop_front().unwrap_or(token))
    }

    /// Adds a token from [`Self::forced`] or [`Self::choose`] to the reply.
    pub fn push(&mut self, token: u32, on_update: &mut OnUpdate) -> Result<()> {
        if self.vocabulary.ends_turn(token) {
            if self.part == Part::Call {
                self.end_call(false);
            }
            return self.enter(Part::Done);
        }
        self.pending.extend(self.vocabulary.bytes(token));
        if let Some(matcher) = &mut self.matcher {
            matcher.consume_token(token).map_err(grammar_failed)?;
            if matcher.is_stopped() {
                self.matcher = None;
                match self.part {
                    Part::Call => self.force_tag(),
                    _ => self.enter(Part::Done)?,
                }
            }
        } else if let Some(tag) = &self.until
            && self.pending.ends_with(&tag.bytes)
        {
            self.pending.truncate(self.pending.len() - tag.bytes.len());
            return self.next_part(on_update);
        }
        match self.part {
            Part::Thinking | Part::Text => self.release(self.releasable_len(), on_update),
            _ => proceed(on_update(Update::Working)),
        }
    }

    pub fn finish(mut self, usage: Usage, on_update: &mut OnUpdate) -> Result<Reply> {
        // A body that the grammar has accepted is a whole call, even if the cap cut its closing tag.
        if self.part == Part::Call && self.grammar.is_some() && self.matcher.is_none() {
            self.next_part(on_update)?;
        }
        let finish = match self.part {
            Part::Done => Finish::Stop,
            Part::Call => Finish::CutCall,
            _ if self.chat.constraint == Constraint::Required && self.part == Part::Text => Finish::CutCall,
            _ => Finish::Length,
        };
        if finish != Finish::CutCall && self.part != Part::Prelude {
            self.release(self.pending.len(), on_update)?;
        }
        Ok(Reply { finish, usage, ..self.reply })
    }

    fn enter(&mut self, part: Part) -> Result<()> {
        let constraint = &self.chat.constraint;
        let is_held = part == Part::Text && self.is_text_constrained();
        let until = match part {
            Part::Prelude => Some(THINK_OPEN),
            Part::Thinking => Some(THINK_CLOSE),
            Part::Text if !is_held && !self.chat.tools.is_empty() => Some(CALL_OPEN),
            Part::Call => Some(CALL_CLOSE),
            Part::Text | Part::Done => None,
        };
        self.part = part;
        self.until = until.map(|tag| Tag::new(tag, self.vocabulary)).transpose()?;
        self.matcher = self.grammar.as_ref().filter(|_| is_held || part == Part::Call).map(Matcher::deep_clone);
        if part == Part::Prelude || (part == Part::Text && *constraint == Constraint::Required) {
            self.force_tag();
        }
        Ok(())
    }

    fn is_text_constrained(&self) -> bool {
        matches!(self.chat.constraint, Constraint::Json(_) | Constraint::Lark(_))
    }

    /// Moves on, now that the tag which ends this part has come.
    fn next_part(&mut self, on_update: &mut OnUpdate) -> Result<()> {
        if self.part == Part::Call {
            self.end_call(true);
        }
        self.release(self.pending.len(), on_update)?;
        self.enter(match self.part {
            Part::Prelude => Part::Thinking,
            Part::Text => Part::Call,
            Part::Call if self.chat.constraint == Constraint::Required => Part::Done,
            _ => Part::Text,
        })
    }

    /// Takes the pending bytes as a call. If they are none, they get their tags back and stay text.
    fn end_call(&mut self, was_closed: bool) {
        let body = mem::take(&mut self.pending);
        match parse_call(&body) {
            Some(call) => self.reply.calls.push(call),
            None => {
                let close = if was_closed { CALL_CLOSE } else { "" };
                self.pending = [CALL_OPEN.as_bytes(), &body, close.as_bytes()].concat();
            }
        }
    }

    fn force_tag(&mut self) {
        self.queue = self.until.iter().flat_map(|tag| &tag.tokens).copied().collect();
    }

    /// If `token` would complete the tag and run on past it, the part of it that is in the tag.
    /// What follows a tag may be under a grammar, so it has to be chosen afresh.
    fn overshoot(&self, token: u32) -> Option<String> {
        let tag = &self.until.as_ref()?.bytes;
        let bytes = self.vocabulary.bytes(token);
        let missing = &tag[self.tag_so_far()..];
        (bytes.len() > missing.len() && bytes.starts_with(missing))
            .then(|| String::from_utf8_lossy(missing).into_owned())
    }

    /// How many of the last pending bytes are the start of the awaited tag.
    fn tag_so_far(&self) -> usize {
        let Some(tag) = &self.until else { return 0 };
        (1..tag.bytes.len()).rfind(|&len| self.pending.ends_with(&tag.bytes[..len])).unwrap_or(0)
    }

    /// How many pending bytes are sure to be neither a tag nor the start of a character.
    fn releasable_len(&self) -> usize {
        let bytes = &self.pending[..self.pending.len() - self.tag_so_far()];
        let tail = bytes.utf8_chunks().last().map_or(&[][..], |chunk| chunk.invalid());
        let is_unfinished = str::from_utf8(tail).is_err_and(|error| error.error_len().is_none());
        bytes.len() - if is_unfinished { tail.len() } else { 0 }
    }

    /// Moves pending bytes into the reply, and tells the caller.
    fn release(&mut self, len: usize, on_update: &mut OnUpdate) -> Result<()> {
        let bytes: Vec<_> = self.pending.drain(..len).filter(|&byte| byte != CONTROL).collect();
        let text = String::from_utf8_lossy(&bytes);
        let is_thinking = self.part == Part::Thinking;
        let is_exact = !is_thinking && self.is_text_constrained();
        let so_far = if is_thinking { &mut self.reply.thinking } else { &mut self.reply.text };
        // Line breaks at the start, and after calls, only lay the tags out.
        let is_layout = so_far.is_empty() || (!self.reply.calls.is_empty() && so_far.ends_with('\n'));
        let text = if is_layout && !is_exact { text.trim_start_matches('\n') } else { &text };
        so_far.push_str(text);
        proceed(on_update(match text {
            "" => Update::Working,
            text if is_thinking => Update::Thinking(text),
            text => Update::Text(text),
        }))
    }
}

fn grammar_failed(reason: impl ToString) -> Error {
    let reason = crate::error::one_line(reason);
    Error::Request(format!("the reply's constraint could not be enforced ({reason}); simplify it"))
}

//! Loading a model, and the loop that writes a reply.

use std::env;
use std::ops::ControlFlow;

use jiff::ZonedDateTime;
use jiff::civil::Date;

use crate::chat::OnUpdate;
use crate::error::{Result, proceed};
use crate::files::Files;
use crate::kernels::Kernels;
use crate::model::{Config, KvCache, Transformer, Weights};
use crate::options::DEFAULT_MODEL_GGUF;
use crate::prefixes::{Prefixes, shared_len};
use crate::reader::{Guesses, Reader};
use crate::text::{Grammars, Template, Vocabulary, Writer};
use crate::{Chat, Error, Message, Options, Precision, Progress, Reply, Source, Update, Usage};

const DEFAULT_WINDOW: usize = 16_384;

const KERNELS_VARIABLE: &str = "LOOPWRIGHT_KERNELS";

/// A loaded model, with the KV caches of the conversations that it last saw.
pub struct Engine {
    vocabulary: Vocabulary,
    template: Template,
    grammars: Grammars,
    reader: Reader,
    prefixes: Prefixes,
    window: usize,
    date: Date,
}

impl Engine {
    /// Whether the model's weights are on this machine already. It only looks at a few file names.
    pub fn is_downloaded(source: &Source, options: &Options) -> bool {
        is_cached(source, options) || smaller_twin(source, options).is_some_and(|twin| is_cached(&twin, options))
    }

    /// Loads a model, first downloading and quantising it if need be.
    ///
    /// `on_progress` can cancel that work by returning `Break`. An interrupted download resumes,
    /// and two processes that start at once share the work.
    pub fn load(
        source: &Source,
        options: &Options,
        on_progress: &mut dyn FnMut(Progress) -> ControlFlow<()>,
    ) -> Result<Self> {
        let kernels = kernels()?;
        if let Some(twin) = smaller_twin(source, options).filter(|_| !is_cached(source, options)) {
            match Self::load(&twin, options, on_progress) {
                // A mirror may carry only the original.
                Err(Error::NotFound(_) | Error::Unsupported(_)) => {}
                loaded => return loaded,
            }
        }
        let files = Files::open(source, &options.hub, on_progress)?;
        let gguf = files.gguf(on_progress)?;
        // Where there are small files, they come first, so that a model that cannot run costs no big download.
        let config = Config::load(&files, gguf.as_ref(), on_progress)?;
        let template = Template::load(&files, gguf.as_ref(), on_progress)?;
        let vocabulary = Vocabulary::load(&files, gguf.as_ref(), config.vocab_size, on_progress)?;
        let grammars = Grammars::new(&vocabulary);
        let weights = Weights::load(&files, gguf.as_ref(), &config, options.precision, on_progress)?;

        let folder = options.prefix_cache.folder.clone();
        let folder = folder.unwrap_or_else(|| files.derived_folder().join("prefixes"));
        let window = options.window.unwrap_or(DEFAULT_WINDOW);
        Ok(Self {
            vocabulary,
            template,
            grammars,
            prefixes: Prefixes::new(folder, options.prefix_cache.max_bytes, weights.fingerprint),
            window: window.min(config.max_position_embeddings),
            date: ZonedDateTime::now().date(),
            reader: Reader::new(Transformer::new(&config, &weights, kernels), KvCache::new(&config)),
        })
    }

    /// Tokens that a prompt and its reply may have together.
    pub fn window(&self) -> usize {
        self.window
    }

    /// Continues a conversation, reading only what the caches do not hold yet.
    ///
    /// `on_update` hears from it at least once a token, and can cancel by returning `Break`.
    /// After any error the engine is still good for the next call.
    pub fn reply(&mut self, chat: &Chat, on_update: &mut dyn FnMut(Update) -> ControlFlow<()>) -> Result<Reply> {
        self.refresh_date(chat);
        let prompt = self.prompt_tokens(chat)?;
        let mut tokens = self.reader.turn_to(&prompt, &self.vocabulary);
        let prompt = tokens.len();
        self.check_fit(prompt)?;
        let thinking = chat.thinking && self.template.can_think();
        let mut writer = Writer::new(chat, thinking, &tokens, &self.vocabulary, &self.grammars)?;

        let fixed = &tokens[..self.fixed_len(chat, &tokens)];
        self.prefixes.restore(fixed, self.reader.cache());
        let cached = shared_len(self.reader.cache().tokens(), &tokens[..prompt - 1]);
        let on_read = |done: usize, on_update: &mut OnUpdate| {
            proceed(on_update(if done < prompt { Update::Reading { done, total: prompt } } else { Update::Working }))
        };
        if cached < fixed.len() {
            self.reader.read(fixed, 0, &mut |done| on_read(done, on_update))?;
            self.prefixes.save(self.reader.cache());
        }

        let cap = chat.max_tokens.unwrap_or(usize::MAX).min(self.window - prompt);
        let mut guesses = Guesses::default();
        while !writer.is_done() && tokens.len() - prompt < cap {
            // Forced tokens need no logits, so they pile up and are read later, in one batch.
            let token = match writer.forced() {
                Some(token) => token,
                None => {
                    let room = prompt + cap - tokens.len() - 1;
                    let on_read = &mut |done| on_read(done, on_update);
                    writer.choose(self.reader.next_logits(&tokens, &mut guesses, room, on_read)?)?
                }
            };
            tokens.push(token);
            writer.push(token, on_update)?;
        }
        let output = tokens.len() - prompt;
        writer.finish(Usage { prompt, cached, output }, on_update)
    }

    /// The prompt that the model's chat template makes of a conversation.
    pub fn prompt_tokens(&self, chat: &Chat) -> Result<Vec<u32>> {
        let text = self.template.render(chat, self.date, &self.vocabulary)?;
        self.vocabulary.encode(&text)
    }

    /// The model's raw score for each token that could follow `tokens`.
    pub fn logits(&mut self, tokens: &[u32]) -> Result<Vec<f32>> {
        self.check_fit(tokens.len())?;
        if let Some(id) = tokens.iter().find(|&&id| id as usize >= self.vocabulary.len()) {
            return Err(Error::Request(format!("the model has no token {id}; take the tokens from its own tokenizer")));
        }
        self.reader.next_logits(tokens, &mut Guesses::default(), 0, &mut |_| Ok(()))
    }

    fn check_fit(&self, prompt: usize) -> Result<()> {
        if prompt == 0 {
            return Err(Error::Request("the prompt is empty; add a message".into()));
        }
        if prompt >= self.window {
            return Err(Error::Overflow { prompt, window: self.window });
        }
        Ok(())
    }

    /// Templates print the date near the top, where a change would spoil all that is cached after
    /// it. So it moves on only when a conversation starts.
    fn refresh_date(&mut self, chat: &Chat) {
        let mut turns = chat.messages.iter().skip(chat.fixed_messages);
        if !turns.any(|turn| matches!(turn, Message::Assistant { .. })) {
            self.date = ZonedDateTime::now().date();
        }
    }

    /// How many of `tokens` would be the same whatever the user had asked.
    fn fixed_len(&self, chat: &Chat, tokens: &[u32]) -> usize {
        let shared_with = |question: &str| {
            let mut other = chat.clone();
            other.messages.truncate(chat.fixed_messages);
            other.messages.push(Message::User(question.into()));
            self.prompt_tokens(&other).map_or(0, |other| shared_len(&other, tokens))
        };
        shared_with("a").min(shared_with("b"))
    }
}

fn is_cached(source: &Source, options: &Options) -> bool {
    Files::open_cached(source, &options.hub)
        .is_some_and(|files| files.has_checkpoint() || Weights::are_quantised(&files, options.precision))
}

/// The default model is also published at about the precision that it would be quantised to.
fn smaller_twin(source: &Source, options: &Options) -> Option<Source> {
    let has_twin = *source == Source::default() && options.precision == Precision::Auto;
    has_twin.then(|| Source::Hub(DEFAULT_MODEL_GGUF.to_owned()))
}

/// The fastest kernels, unless the environment names others.
fn kernels() -> Result<Kernels> {
    let available = Kernels::available();
    let Some(name) = env::var_os(KERNELS_VARIABLE).filter(|name| !name.is_empty()) else { return Ok(available[0]) };
    available.iter().copied().find(|kernels| name == kernels.name).ok_or_else(|| {
        let names: Vec<_> = available.iter().map(|kernels| kernels.name).collect();
        Error::Request(format!("{KERNELS_VARIABLE} is {name:?}; unset it, or give one of {}", names.join(", ")))
    })
}

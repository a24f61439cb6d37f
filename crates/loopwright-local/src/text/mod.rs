//! From a conversation to tokens, and from tokens to a reply.

mod bpe;
mod grammar;
mod hermes;
mod sampler;
mod template;
mod vocabulary;
mod writer;

pub(crate) use grammar::Grammars;
pub(crate) use template::Template;
pub(crate) use vocabulary::Vocabulary;
pub(crate) use writer::Writer;

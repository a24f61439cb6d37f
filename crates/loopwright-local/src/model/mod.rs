//! The model: from its original weights to the logits of the next token.

mod attention;
mod batch;
mod blocks;
mod checkpoint;
mod config;
mod gguf;
mod kv;
mod matrix;
mod rope;
mod transformer;
mod weights;

pub(crate) use config::Config;
pub(crate) use kv::KvCache;
pub(crate) use transformer::Transformer;
pub(crate) use weights::{Fingerprint, Weights};

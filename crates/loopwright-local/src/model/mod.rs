//! The arithmetic: from a model's original weights to the logits of the next token.

mod attention;
mod checkpoint;
mod config;
#[cfg_attr(not(target_arch = "x86_64"), path = "kernel_none.rs")]
mod kernel;
mod kv;
mod layout;
mod matrix;
mod rope;
mod simd;
mod tiles;
mod transformer;
mod weights;

pub(crate) use config::Config;
pub(crate) use kv::KvCache;
pub(crate) use transformer::Transformer;
pub(crate) use weights::{Fingerprint, Weights};

//! The HTTP adapters, through the public API, against servers that each test starts on loopback.

mod agent;
mod bedrock;
mod bill;
mod calls;
mod chunks;
mod errors;
mod gemini;
mod limits;
mod live;
mod ollama;
mod options;
mod providers;
mod reasoning;
mod refusals;
mod requests;
mod streams;
mod support;

//! The engine as a caller sees it. The models are tiny ones that the tests make, so only the
//! ignored tests of `real` need a network.

mod caches;
mod first_start;
mod gguf;
mod mock_hub;
mod real;
mod replies;
mod tiny;

//! Why a connection could not be opened, which decides what is tried next.

use rmcp::service::ClientInitializeError;

use crate::base::text::with_causes;

pub(super) enum Obstacle {
    /// With the server's `WWW-Authenticate` header.
    SignIn(String),
    /// It hung up or gave an odd answer, as one of another revision may.
    Puzzled(String),
    Other(String),
}

impl From<ClientInitializeError> for Obstacle {
    fn from(error: ClientInitializeError) -> Self {
        match (error.auth_challenge().map(str::to_owned), error) {
            (Some(challenge), _) => Self::SignIn(challenge),
            (_, ClientInitializeError::LegacyFallbackFailed { fallback, .. }) => Self::from(*fallback),
            (_, ClientInitializeError::ConnectionClosed(_)) => Self::Puzzled("it closed the connection".to_owned()),
            (_, ClientInitializeError::TransportError { error, .. }) => Self::Puzzled(with_causes(&*error.error)),
            (_, error) => Self::Puzzled(with_causes(&error)),
        }
    }
}

pub(super) fn other(error: impl std::error::Error) -> Obstacle {
    Obstacle::Other(with_causes(&error))
}

//! What all of our SQLite databases share.

use std::path::Path;

use rusqlite::{Connection, ErrorCode};

use crate::base::error::Error;

pub(crate) fn open_for_writing(path: &Path) -> rusqlite::Result<Connection> {
    let connection = Connection::open(path)?;
    // On macOS a plain sync leaves the data in the drive's cache. Other systems ignore this.
    connection.pragma_update(None, "fullfsync", true).map(|()| connection)
}

/// An error in words that name the next step.
pub(crate) fn explain(path: &Path, error: &rusqlite::Error) -> Error {
    let problem = match error.sqlite_error_code() {
        Some(ErrorCode::DiskFull | ErrorCode::SystemIoFailure) => {
            format!("cannot write the journal ({error}); free some disk space, then resume the run")
        }
        Some(ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked) => {
            "another program keeps the journal locked; close it and try again".to_owned()
        }
        Some(ErrorCode::ReadOnly | ErrorCode::CannotOpen | ErrorCode::PermissionDenied) => {
            format!("cannot open the journal for writing ({error}); check its permissions")
        }
        _ => format!("the journal is damaged ({error}); restore it from a backup, or move it away to start a new one"),
    };
    Error::Store { path: path.to_owned(), problem }
}

//! A file's extended attributes. On Linux, its access list is one of them.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;

use rustix::fs::{XattrFlags, lgetxattr, lgetxattr_query, llistxattr, llistxattr_query, lremovexattr, lsetxattr};
use rustix::io::Errno;

/// Values by name.
pub type Xattrs = BTreeMap<Vec<u8>, Vec<u8>>;

/// The system gives these to each file by itself.
const AUTOMATIC: [&[u8]; 4] = [b"security.selinux", b"security.ima", b"security.evm", b"com.apple.provenance"];

/// All that `path` has. It has none on a file system that does not know them.
pub fn all(path: &Path) -> io::Result<Xattrs> {
    let names = match read(llistxattr_query(path), |buffer| llistxattr(path, buffer)) {
        Err(Errno::NOTSUP) => Vec::new(),
        names => names?,
    };
    let names = names.split(|byte| *byte == 0).filter(|name| !name.is_empty() && !AUTOMATIC.contains(name));
    names
        .map(|name| Ok((name.to_vec(), read(lgetxattr_query(path, name), |buffer| lgetxattr(path, name, buffer))?)))
        .collect()
}

/// Makes `wanted` all that `path` has. One that cannot be set does not stop the others.
pub fn replace_all(path: &Path, wanted: &Xattrs) -> io::Result<()> {
    let present = all(path)?;
    let removed = present.keys().filter(|name| !wanted.contains_key(*name)).map(|name| lremovexattr(path, &name[..]));
    let changed = wanted.iter().filter(|(name, value)| present.get(*name) != Some(value));
    let set = changed.map(|(name, value)| lsetxattr(path, &name[..], value, XattrFlags::empty()));
    Ok(removed.chain(set).collect::<Vec<_>>().into_iter().collect::<Result<(), _>>()?)
}

fn read(
    size: rustix::io::Result<usize>,
    fill: impl Fn(&mut [u8]) -> rustix::io::Result<usize>,
) -> rustix::io::Result<Vec<u8>> {
    let mut buffer = vec![0; size?];
    let length = if buffer.is_empty() { 0 } else { fill(&mut buffer)? };
    buffer.truncate(length);
    Ok(buffer)
}

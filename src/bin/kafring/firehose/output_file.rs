//! A file for results, which is left as it is until there are some.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

pub struct OutputFile {
    path: PathBuf,
    /// Kept open, since the reader of a named pipe would take a close for the end.
    _existing: Option<File>,
}

impl OutputFile {
    /// A path that cannot be written should show now, and not after an hour's run.
    pub fn check(path: &Path) -> Result<Self> {
        let try_out = || -> io::Result<Option<File>> {
            let exists = path.exists();
            let file = File::options().write(true).create(true).truncate(false).open(path)?;
            if exists { Ok(Some(file)) } else { fs::remove_file(path.canonicalize()?).map(|()| None) }
        };
        let existing = try_out().with_context(|| format!("cannot write {}", path.display()))?;
        Ok(Self { path: path.into(), _existing: existing })
    }

    pub fn replace(self, bytes: &[u8]) -> Result<()> {
        let written = File::create(&self.path).and_then(|mut file| file.write_all(bytes));
        written.with_context(|| format!("cannot write {}", self.path.display()))
    }
}

//! Where results go. A failure keeps both what is already translated and what was there before.

use std::{
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use tempfile::NamedTempFile;

pub enum Output {
    Stream(Box<dyn Write>),
    /// An existing file is replaced only once its successor is complete.
    Replacing {
        partial: NamedTempFile,
        target: PathBuf,
        written: bool,
    },
}

impl Output {
    pub fn open(path: Option<&Path>) -> Result<Self> {
        let Some(path) = path else { return Ok(Self::Stream(Box::new(io::stdout()))) };
        Self::file(path).with_context(|| format!("cannot write {}", path.display()))
    }

    fn file(path: &Path) -> io::Result<Self> {
        let Some(existing) = fs::metadata(path).ok().filter(fs::Metadata::is_file) else {
            return Ok(Self::Stream(Box::new(File::create(path)?)));
        };
        // Fails now if the file is not ours to replace.
        File::options().append(true).open(path)?;
        let target = fs::canonicalize(path)?;
        let prefix = format!("{}.", target.file_name().unwrap_or_default().display());
        let partial = tempfile::Builder::new()
            .prefix(&prefix)
            .suffix(".partial")
            .tempfile_in(target.parent().unwrap_or(&target))?;
        partial.as_file().set_permissions(existing.permissions())?;
        Ok(Self::Replacing { partial, target, written: false })
    }

    /// Writes through, so that a reader at the other end need not wait.
    pub fn write(&mut self, text: &str) -> io::Result<()> {
        let writer: &mut dyn Write = match self {
            Self::Stream(stream) => stream,
            Self::Replacing { partial, written, .. } => {
                *written = true;
                partial
            }
        };
        writer.write_all(text.as_bytes())?;
        writer.flush()
    }

    /// Replaces the old file if the new one is whole, and else says where the new lines are.
    pub fn close(self, is_whole: bool) -> Result<()> {
        let Self::Replacing { partial, target, written } = self else { return Ok(()) };
        if is_whole {
            partial.as_file().sync_all()?;
            partial.persist(&target).with_context(|| format!("cannot replace {}", target.display()))?;
        } else if written {
            let (_, kept) = partial.keep()?;
            eprintln!("{} is unchanged; the lines translated so far are in {}", target.display(), kept.display());
        }
        Ok(())
    }
}

use std::{fmt, path::PathBuf, time::Duration};

/// Who may use a [`Server`](super::Server), and how much.
#[derive(Clone)]
pub struct Settings {
    /// Names that `Host` may give, beside those of loopback. With none, a server that listens
    /// elsewhere than on loopback takes any.
    pub allowed_hosts: Vec<String>,
    /// Origins whose pages may call it, such as `https://example.org`, or `*` for all.
    pub allowed_origins: Vec<String>,
    /// If there are any, translating and detecting need one.
    pub api_keys: Vec<String>,
    /// Where translated files wait, which replicas may share. By default, a private temporary folder.
    pub files: Option<PathBuf>,
    /// How long they wait.
    pub file_lifetime: Duration,
    /// The most bytes of a request's body.
    pub max_body: usize,
    /// The most sentences in a request.
    pub max_sentences: usize,
    /// The most requests in progress. A large one counts once more for each 128 KiB.
    pub max_queue: u32,
    /// How long a client has to send its headers, to send its body, and to take any of its answer.
    pub timeout: Duration,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            allowed_hosts: Vec::new(),
            allowed_origins: Vec::new(),
            api_keys: Vec::new(),
            files: None,
            file_lifetime: Duration::from_secs(30 * 60),
            max_body: 4 << 20,
            max_sentences: 30_000,
            max_queue: 512,
            timeout: Duration::from_secs(20),
        }
    }
}

/// Leaves out the keys.
impl fmt::Debug for Settings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { allowed_hosts, allowed_origins, .. } = self;
        f.debug_struct("Settings")
            .field("hosts", allowed_hosts)
            .field("origins", allowed_origins)
            .finish_non_exhaustive()
    }
}

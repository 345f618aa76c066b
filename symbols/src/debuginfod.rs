//! Downloads from debuginfod servers into the cache.

use std::fs;
use std::io::{self, Read};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use ureq::tls::TlsConfig;

use crate::wanted::other_build;
use crate::{Access, Artifact, Attempt, BuildId, Image};

/// Where a distribution lists the servers that it puts in every user's `DEBUGINFOD_URLS`.
pub(crate) const DISTRIBUTION_SERVERS: &str = "/etc/debuginfod";

const CONNECT: Duration = Duration::from_secs(5);
/// A server may have to unpack a whole package before it answers.
const FIRST_BYTE: Duration = Duration::from_secs(90);
const WHOLE_FILE: Duration = Duration::from_secs(900);
const LARGEST_FILE: u64 = 16 << 30;

#[derive(Clone, Default)]
pub(crate) struct Debuginfod {
    servers: Arc<[DebuginfodServer]>,
    pub(crate) asks_default_servers: bool,
}

struct DebuginfodServer {
    url: String,
    /// The distribution chose it, not the user. Asking would tell a third party which builds they
    /// run, and might download gigabytes beside the game that is being measured.
    is_default: bool,
    /// Set at the first failure to connect, so that a hundred modules do not each wait for it.
    unreachable: AtomicBool,
}

enum DownloadFailure {
    Absent(String),
    Refused(String),
}

impl Debuginfod {
    /// `defaults` is a folder of `.urls` files, such as [`DISTRIBUTION_SERVERS`].
    pub(crate) fn new(urls: &str, defaults: Option<&Path>) -> Self {
        let files = defaults.and_then(|folder| folder.read_dir().ok());
        let files = files.into_iter().flatten().flatten().map(|it| it.path());
        let lists = files.filter(|path| path.extension() == Some("urls".as_ref()));
        let lists = Vec::from_iter(lists.filter_map(|path| fs::read_to_string(path).ok()));
        let server = |url: &str| DebuginfodServer {
            url: url.trim_end_matches('/').to_owned(),
            is_default: (lists.iter().flat_map(|list| list.split_whitespace()))
                .any(|listed| listed.trim_end_matches('/') == url.trim_end_matches('/')),
            unreachable: false.into(),
        };
        // The list may also hold signature policies, such as `ima:ignore`.
        Self {
            servers: urls
                .split_whitespace()
                .filter(|url| !url.starts_with("ima:"))
                .map(server)
                .collect(),
            asks_default_servers: false,
        }
    }

    pub(crate) fn download(
        &self,
        id: &BuildId,
        artifact: Artifact,
        cache: Option<&Path>,
        tried: &mut Vec<Attempt>,
    ) -> Option<Arc<Image>> {
        self.servers.iter().find_map(|server| {
            let url = format!("{}/buildid/{id}/{}", server.url, artifact.name());
            let result = match cache {
                _ if server.is_default && !self.asks_default_servers => Err(DownloadFailure::Absent(
                    "not asked, as it is your distribution's default; `orbit symbols FILE --add` asks it".into(),
                )),
                Some(cache) => server.download(&url, id, cache, artifact),
                None => Err(DownloadFailure::Absent(
                    "there is no cache to download into; set HOME".into(),
                )),
            };
            let (outcome, refused) = match &result {
                Ok(_) => ("downloaded".to_owned(), false),
                Err(DownloadFailure::Absent(reason)) => (reason.clone(), false),
                Err(DownloadFailure::Refused(reason)) => (reason.clone(), true),
            };
            tried.push(Attempt {
                place: without_password(&url),
                // An error may quote the address.
                outcome: outcome.replace(&server.url, &without_password(&server.url)),
                refused,
            });
            result.ok()
        })
    }
}

impl DebuginfodServer {
    fn download(
        &self,
        url: &str,
        id: &BuildId,
        cache: &Path,
        artifact: Artifact,
    ) -> Result<Arc<Image>, DownloadFailure> {
        if self.unreachable.load(Ordering::Relaxed) {
            return Err(DownloadFailure::Absent(
                "not asked, as it did not answer before".into(),
            ));
        }
        let response = agent(url).get(url).call().map_err(|error| match error {
            ureq::Error::StatusCode(404) => DownloadFailure::Absent("not found".into()),
            ureq::Error::StatusCode(status) => {
                DownloadFailure::Absent(format!("the server answered {status}"))
            }
            error => {
                self.unreachable.store(true, Ordering::Relaxed);
                DownloadFailure::Absent(error.to_string())
            }
        })?;
        let mut body = response.into_body().into_reader().take(LARGEST_FILE);
        let failed = |error: io::Error| {
            DownloadFailure::Absent(format!("cannot download into {}: {error}", cache.display()))
        };
        let refused = |error: crate::SymbolError| DownloadFailure::Refused(error.to_string());

        // The file takes its name only once it is whole and proven, so the cache never holds a wrong one.
        fs::create_dir_all(cache).map_err(failed)?;
        let mut partial = tempfile::NamedTempFile::new_in(cache).map_err(failed)?;
        io::copy(&mut body, &mut partial).map_err(failed)?;
        if body.limit() == 0 {
            return Err(DownloadFailure::Refused("larger than 16 GiB".into()));
        }
        if let Some(reason) = other_build(
            id,
            &*Image::open(partial.path(), &Access::own()).map_err(refused)?,
        ) {
            return Err(DownloadFailure::Refused(reason));
        }
        let path = artifact.path(cache, id);
        fs::create_dir_all(path.parent().unwrap_or(cache)).map_err(failed)?;
        partial
            .persist(&path)
            .map_err(|error| failed(error.error))?;
        Image::open(&path, &Access::own()).map_err(refused)
    }
}

fn agent(url: &str) -> ureq::Agent {
    #[allow(
        deprecated,
        reason = "it lacks post-quantum key exchange, but the other provider is a far longer build"
    )]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let uri = url.parse::<ureq::http::Uri>().ok();
    let is_local = matches!(
        uri.as_ref().and_then(|uri| uri.host()),
        Some("localhost" | "127.0.0.1" | "[::1]")
    );
    ureq::Agent::config_builder()
        .tls_config(
            TlsConfig::builder()
                .unversioned_rustls_crypto_provider(provider)
                .build(),
        )
        .proxy(ureq::Proxy::try_from_env().filter(|_| !is_local))
        .user_agent(concat!("orbit/", env!("CARGO_PKG_VERSION")))
        .timeout_resolve(Some(CONNECT))
        .timeout_connect(Some(CONNECT))
        .timeout_recv_response(Some(FIRST_BYTE))
        .timeout_recv_body(Some(WHOLE_FILE))
        .build()
        .into()
}

/// The places tried are stored in captures, which are shared.
fn without_password(url: &str) -> String {
    let (scheme, rest) = url.split_once("://").unwrap_or(("http", url));
    match rest
        .split('/')
        .next()
        .and_then(|authority| authority.rfind('@'))
    {
        Some(at) => format!("{scheme}://{}", &rest[at + 1..]),
        None => url.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use std::net::TcpListener;

    use super::*;

    #[test]
    fn a_server_that_the_distribution_set_is_asked_only_on_request() {
        let folder = tempfile::tempdir().unwrap();
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        fs::write(folder.path().join("elfutils.urls"), format!("{url}/ \n")).unwrap();
        let mut client = Debuginfod::new(&url, Some(folder.path()));
        let outcome = |client: &Debuginfod| {
            let (id, mut tried) = (BuildId::new(&[1; 20]), Vec::new());
            client.download(&id, Artifact::DebugInfo, Some(folder.path()), &mut tried);
            tried.remove(0).outcome
        };

        assert!(outcome(&client).starts_with("not asked"));
        listener.set_nonblocking(true).unwrap();
        assert!(listener.accept().is_err());

        listener.set_nonblocking(false).unwrap();
        let server = std::thread::spawn(move || listener.accept().is_ok());
        client.asks_default_servers = true;
        assert!(!outcome(&client).starts_with("not asked"));
        assert!(server.join().unwrap());
    }
}

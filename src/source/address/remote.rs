//! A URL as it is pasted, parted into its login, its server, and what is asked of the server.

use percent_encoding::{CONTROLS, NON_ALPHANUMERIC, utf8_percent_encode};
use url::{Position, Url};

use super::local::has_extension;
use crate::base::error::{Error, Result};
use crate::config::SourceConfig;
use crate::config::login::{Login, split_server, variable};
pub use crate::config::login::{decode, escape_stray_percent, expand};

/// A URL and its login, kept apart.
#[derive(Clone)]
pub struct Remote {
    /// Only the scheme, the host and the port.
    pub server: Url,
    /// The path and the query as they were written, since cameras compare bytes. May hold a key.
    pub target: String,
    pub login: Option<(String, String)>,
}

impl Remote {
    /// `rest` is what follows `://`.
    pub fn parse(scheme: &str, rest: &str, config: &SourceConfig) -> Result<Self> {
        let (login, rest) = Login::split(scheme, rest)?;
        let invalid = |why: &dyn std::fmt::Display| {
            Error::usage(format!("not a valid {scheme}:// address: {why}"))
        };
        let (server, target) = split_server(&rest);
        if rest.contains(char::is_control) || server.contains(['@', '\\']) {
            return Err(invalid(&"it holds a line break, or a character that no host's name has"));
        }
        let listens = matches!(scheme, "udp" | "srt") && server.starts_with(':');
        let any_host = if listens { "0.0.0.0" } else { "" };
        let server = Url::parse(&format!("{scheme}://{any_host}{server}"));
        let server = server.map_err(|error| invalid(&error))?;
        if server.host().is_none() && (scheme.starts_with("rtsp") || scheme.starts_with("rtmp")) {
            return Err(invalid(&"empty host"));
        }
        Ok(Self { server, target: target.to_owned(), login: self::login(&login, config)? })
    }

    pub fn is_rtsp(&self) -> bool {
        self.server.scheme().starts_with("rtsp")
    }

    pub fn is_http(&self) -> bool {
        matches!(self.server.scheme(), "http" | "https")
    }

    pub fn is_encrypted(&self) -> bool {
        matches!(self.server.scheme(), "https" | "rtmps")
            || self.server.scheme().starts_with("rtsps")
    }

    /// Whether it names a video file on a web server.
    pub fn is_recording(&self) -> bool {
        self.serves(&["mp4", "m4v", "mov", "mkv", "webm", "avi"])
    }

    /// Whether it is HLS or DASH, which deliver several seconds of video at a time.
    pub fn is_playlist(&self) -> bool {
        self.serves(&["m3u8", "mpd"])
    }

    fn serves(&self, extensions: &[&str]) -> bool {
        self.is_http() && has_extension(self.path_and_query().0.as_ref(), extensions)
    }

    /// The query keeps its `?`.
    pub fn path_and_query(&self) -> (&str, &str) {
        self.target.split_at(self.target.find(['?', '#']).unwrap_or(self.target.len()))
    }

    /// Such as `rtsp://camera:8554`.
    pub fn origin(&self) -> &str {
        &self.server[..Position::BeforePath]
    }

    /// The URL without its login, with no more escaped than a request's first line needs.
    pub fn location(&self) -> String {
        const UNSENDABLE: percent_encoding::AsciiSet = CONTROLS.add(b' ');
        format!("{}{}", self.origin(), utf8_percent_encode(&self.target, &UNSENDABLE))
    }

    /// `url`, which has no login, with this one.
    pub fn with_login(&self, url: &str) -> String {
        let Some((user, password)) = &self.login else { return url.to_owned() };
        let escape = |text| utf8_percent_encode(text, NON_ALPHANUMERIC);
        url.replacen("://", &format!("://{}:{}@", escape(user), escape(password)), 1)
    }

    /// Whether the login may go to `url`: to the same host and port, or from HTTP's usual port to
    /// the same host's HTTPS, and never from an encrypted connection to a plain one.
    pub fn is_server_of(&self, url: &str) -> bool {
        let ours = &self.server;
        Url::parse(url).is_ok_and(|url| {
            let is_upgrade = (ours.scheme(), ours.port(), url.scheme()) == ("http", None, "https");
            let is_same = url.scheme() == ours.scheme() && port(&url) == port(ours);
            let host = |url: &Url| url.host_str().map(str::to_ascii_lowercase);
            host(&url) == host(ours) && (is_same || is_upgrade && url.port().is_none())
        })
    }
}

/// The port that a connection to `url` goes to.
pub fn port(url: &Url) -> Option<u16> {
    url.port_or_known_default().or(match url.scheme() {
        "rtmp" => Some(1935),
        "rtmps" => Some(443),
        scheme => scheme.starts_with("rtsp").then_some(554),
    })
}

/// The config's keys take the place of the login that was `written` in the address.
fn login(written: &Login, config: &SourceConfig) -> Result<Option<(String, String)>> {
    let user = config.username.clone().map_or_else(|| written.user(), Ok)?;
    let password = match (&config.password, &config.password_env) {
        (Some(_), Some(_)) => {
            return Err(Error::usage("set either password or password_env, not both"));
        }
        (Some(password), None) => password.clone(),
        (None, Some(name)) => variable(name)?,
        (None, None) => written.password()?,
    };
    if user.is_empty() && !password.is_empty() {
        Err(Error::usage("there is a password but no username"))
    } else if user.contains('\0') || password.contains('\0') {
        Err(Error::usage("the username or the password holds a zero byte"))
    } else {
        Ok((!user.is_empty()).then_some((user, password)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    type Parts = (String, Option<(String, String)>);

    fn parse(uri: &str) -> Result<Remote> {
        let (scheme, rest) = uri.split_once("://").unwrap();
        Remote::parse(scheme, rest, &SourceConfig::default())
    }

    fn parts(uri: &str) -> Option<Parts> {
        parse(uri).ok().map(|remote| (remote.location(), remote.login))
    }

    fn text(random: &mut fastrand::Rng, pieces: &str, count: usize) -> String {
        let pieces: Vec<_> = pieces.split('|').collect();
        (0..count).map(|_| pieces[random.usize(..pieces.len())]).collect()
    }

    #[test]
    fn any_password_is_parted_from_the_url_unless_a_piece_of_it_reads_as_a_host() {
        let mut random = fastrand::Rng::with_seed(2);
        let mut refused = 0;
        for _ in 0..500 {
            let password = text(&mut random, "@|:|/|#|?|!|&|=|+| |[|]|\\|\"|'|$|ä|z|9", 8);
            let escaped = utf8_percent_encode(&password, NON_ALPHANUMERIC);
            let read = |written: &str| parts(&format!("rtsp://me:{written}@cam.test:554/a?b=c"));
            let login = Some(("me".to_owned(), password.clone()));
            let right = Some(("rtsp://cam.test:554/a?b=c".to_owned(), login));
            assert_eq!(read(&escaped.to_string()), right);
            if read(&password) != right {
                assert!(password.contains(['z', '9', 'ä']), "{password}");
                assert!(password.contains(['/', '?', '#']), "{password}");
                refused += 1;
            }
        }
        assert!(refused < 15, "{refused} of 500");
        assert_eq!(parts("rtsp://me:100%41%@cam.test").unwrap().1.unwrap().1, "100%41%");
    }

    #[test]
    fn addresses_read_as_their_manuals_mean_them() {
        for uri in [
            "https://a.test/@me/v.mp4",
            "http://127.0.0.1:81/clip@127.0.0.1:82/v.mkv",
            "http://nvr:81/flv?user=a@b.test&password=c@10.0.0.1:82",
            "rtsp://nvr:8554/door@2",
            "rtsp://[::1]:8554/a@b.test/../%2f%7E'{}",
            "srt://a.test:9000?streamid=#!::r=door,u=a@b.test",
        ] {
            assert_eq!(parts(uri), Some((uri.to_owned(), None)));
        }
        for (uri, location, password) in [
            ("rtsp://me:p@ss@cam/a b", "rtsp://cam/a%20b", "p@ss"),
            ("rtsp://me:pw@cam.test/a@b.test/c", "rtsp://cam.test/a@b.test/c", "pw"),
            ("rtsp://me:pw@nvr:554/a@b.test", "rtsp://nvr:554/a@b.test", "pw"),
            ("rtsp://me:p@ss/word@cam.test/a", "rtsp://cam.test/a", "p@ss/word"),
            ("rtsp://me:p@ss/word@cam.test:554", "rtsp://cam.test:554", "p@ss/word"),
            ("rtsp://me:p@ss/word@192.168.1.9", "rtsp://192.168.1.9", "p@ss/word"),
            ("rtsp://me:p/w@cam/a", "rtsp://cam/a", "p/w"),
            ("rtsp://me:123#a@10.0.0.1/a", "rtsp://10.0.0.1/a", "123#a"),
            ("rtsp://me:p@ss#1@[::1]:554", "rtsp://[::1]:554", "p@ss#1"),
        ] {
            let login = Some(("me".to_owned(), password.to_owned()));
            assert_eq!(parts(uri), Some((location.to_owned(), login)));
        }
        assert_eq!(parts("udp://@:5000").unwrap().0, "udp://0.0.0.0:5000");
    }

    #[test]
    fn an_address_that_reads_well_with_either_of_two_hosts_is_refused() {
        for uri in [
            "http://me:pw@nas/clip@2x.mp4",
            "rtsp://me:123/4@cam.test/a",
            "rtsp://viewer:pw@nvr/a@b.example",
            "rtsp://me:p@ss/word@cam.test",
            "rtsp://me:pw@nvr/a?b@cam.test",
            "rtsp://me:pw@nvr/a@.",
            "rtsp://me:p/w@nvr/a@b.test",
            "http://me:pw@cam.test:99999/a@b.test",
            "http://10.0.0.1:80#@b.test",
        ] {
            assert!(parse(uri).is_err_and(|error| error.to_string().contains("%40")), "{uri}");
        }
    }

    #[test]
    fn a_login_follows_a_redirect_only_to_its_own_server() {
        let follows = |from, to| parse(from).unwrap().is_server_of(to);
        assert!(follows("rtsp://Cam.test/a", "rtsp://cam.test:554/b"));
        assert!(follows("http://cam.test/a", "https://cam.test/a"));
        assert!(!follows("https://cam.test/a", "http://cam.test/a"));
        assert!(!follows("http://cam.test/a", "http://cam.test:81/a"));
        assert!(!follows("http://cam.test/a", "http://cam.test@other.test/a"));
    }

    #[test]
    fn fuzzed_paths_and_queries_never_change_the_host_and_no_text_panics() {
        let mut random = fastrand::Rng::with_seed(11);
        let pieces = "@|:|/|#|?|=|%|%40|[|]|\\|${|}|.|ä|80|b.test|10.0.0.2|[::2]| |\n|\0";
        for _ in 0..crate::source::fuzz_rounds(3000) {
            let count = random.usize(..12);
            let noise = text(&mut random, pieces, count);
            let scheme = text(&mut random, "http|rtsp|rtmp|srt", 1);
            let _ = parse(&format!("{scheme}://{noise}"));
            let login = text(&mut random, "|me@|me:pw@|me:p@w@", 1);
            let server = text(&mut random, "cam.test|cam.test:81|10.0.0.1:81|[::1]:81|nvr", 1);
            let target = text(&mut random, "/|?", 1) + &noise;
            let uri = format!("{scheme}://{login}{server}{target}");
            // This reads as `me:p@ss/word@cam.test/a` does.
            let is_in_path = target.split(['?', '#']).next().unwrap().contains('@');
            if scheme == "rtsp" && login.contains(':') && server == "nvr" && is_in_path {
                continue;
            }
            if let Ok(remote) = parse(&uri) {
                assert_eq!(remote.origin(), format!("{scheme}://{server}"), "{uri}");
                assert_eq!(remote.target, target, "{uri}");
                assert!(remote.is_server_of(&remote.location()), "{uri}");
            }
        }
    }
}

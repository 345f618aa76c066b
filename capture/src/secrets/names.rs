//! Which names of options, variables and URL parameters announce a credential, and which values are
//! credentials whatever their name.

/// A name with a word that ends in one of these is a credential's: `accessToken`, `-fltoken`,
/// `EASecureLaunchTokenTemp`.
const SECRET_WORDS: &[&str] = &[
    "cookie",
    "credential",
    "credentials",
    "jwt",
    "passcode",
    "passphrase",
    "passwd",
    "password",
    "secret",
    "ticket",
    "token",
];

/// So is a name that ends in one of these, however it is split into words: `API_KEY`, `-apikey`.
const SECRET_ENDINGS: &[&str] = &[
    "accesskey",
    "apikey",
    "authcode",
    "authkey",
    "authorization",
    "cdkey",
    "exchangecode",
    "launchcode",
    "licensekey",
    "loginkey",
    "privatekey",
    "secretkey",
    "sessionid",
    "sessionkey",
    "setsteamaccount",
    "signature",
];

/// Last words that have innocent uses too, as in `--pass 2` and `--toggle-key F1`.
const AMBIGUOUS_WORDS: &[&str] = &[
    "auth", "creds", "gameinfo", "key", "otp", "pass", "psk", "pw", "pwd", "session", "sid", "sig",
    "sso",
];

/// First words that make an ambiguous word innocent: `--render-pass shadows`.
const INNOCENT_BEGINNINGS: &[&str] = &[
    "cache", "depth", "desktop", "gpu", "public", "render", "shadow", "sort", "toggle",
];

/// First words of a switch, which takes no value: `--no-password`.
const SWITCH_BEGINNINGS: &[&str] = &["ask", "disable", "enable", "no", "skip", "use", "without"];

/// Last words of a setting that is only about a credential: `--token-file`.
const DESCRIPTIVE_ENDINGS: &[&str] = &[
    "count", "dir", "file", "length", "limit", "mode", "path", "size", "stdin", "store", "timeout",
    "type", "uri", "url",
];

/// How the tokens of GitHub, GitLab, Slack, AWS and the like begin. `eyJ` is `{"` in Base64, with which
/// every JSON Web Token begins.
const TOKEN_PREFIXES: &[&str] = &[
    "eyJ",
    "AKIA",
    "ghp_",
    "gho_",
    "ghs_",
    "github_pat_",
    "glpat-",
    "xoxb-",
    "xoxp-",
];

/// What a name says about its value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Secrecy {
    Public,
    /// The value is masked unless it is too short to be a credential.
    Possible,
    Certain,
}

impl Secrecy {
    pub(super) fn of(name: &str) -> Self {
        let words = words(name);
        let (Some(first), Some(last)) = (words.first(), words.last()) else {
            return Self::Public;
        };
        let (first, last, joined) = (first.as_str(), last.as_str(), words.concat());
        let ends_in = |text: &str, list: &[&str]| list.iter().any(|end| text.ends_with(end));
        if SWITCH_BEGINNINGS.contains(&first) || DESCRIPTIVE_ENDINGS.contains(&last) {
            Self::Public
        } else if words.iter().any(|word| ends_in(word, SECRET_WORDS))
            || ends_in(&joined, SECRET_ENDINGS)
        {
            Self::Certain
        } else if name == "PWD" || INNOCENT_BEGINNINGS.contains(&first) {
            Self::Public
        } else if AMBIGUOUS_WORDS.contains(&last) || joined == "code" {
            Self::Possible
        } else {
            Self::Public
        }
    }

    pub(super) fn hides(self, value: &str) -> bool {
        match self {
            Self::Public => false,
            Self::Possible => value.len() > 4,
            Self::Certain => !value.is_empty(),
        }
    }
}

/// The words of `accessToken`, `AUTH_PASSWORD` or `api-key2`, in lower case and without digits.
fn words(name: &str) -> Vec<String> {
    let mut words = Vec::<String>::new();
    let mut previous = ' ';
    for letter in name.chars() {
        if letter.is_ascii_alphabetic() {
            let is_hump = previous.is_ascii_lowercase() && letter.is_ascii_uppercase();
            let lower = letter.to_ascii_lowercase();
            match words.last_mut() {
                Some(word) if previous.is_ascii_alphabetic() && !is_hump => word.push(lower),
                _ => words.push(lower.into()),
            }
        }
        previous = letter;
    }
    words
}

/// Whether a word has the form of a well-known kind of token.
pub(super) fn is_token(word: &str) -> bool {
    // Battle.net's are a region, 32 hexadecimal digits and an account number.
    let is_battle_net = || match Vec::from_iter(word.split('-'))[..] {
        [region, digits, account] => {
            (region.len(), digits.len()) == (2, 32)
                && digits.bytes().all(|byte| byte.is_ascii_hexdigit())
                && account.bytes().all(|byte| byte.is_ascii_digit())
        }
        _ => false,
    };
    word.len() >= 20 && (TOKEN_PREFIXES.iter().any(|it| word.starts_with(it)) || is_battle_net())
}

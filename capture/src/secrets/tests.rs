use super::*;

/// Each `<…>` is a credential, and `|` separates the arguments.
const COMMANDS: &[&str] = &[
    "java|--username|Steve|--accessToken|<0a1b>|--userType|msa",
    "java|--session|<token:0a1b:77>|--width|854",
    "java|Steve|token:<0a1b:77>",
    r#"java|--userProperties|{"twitch_access_token":["<0a1b>"]}"#,
    "game.exe|-AUTH_LOGIN=unused|-AUTH_PASSWORD=<0a1b>|-AUTH_TYPE=exchangecode|-epicenv=Prod",
    "game.exe|-fltoken=<0a1b>|-caldera=<eyJhbGciOiJFUzI1NiJ9.eyJzdWIiOiIxIn0.c2ln-_>",
    "game.exe|-launcherlogin|<EU-0123456789abcdef0123456789abcdef-4711>|-uid|wow",
    "game.exe|/password:<hunter2>|/token|<0a1b>|DEV.TestSID=<0a1b2c>",
    "hl2|+password|<hunter2>|+sv_setsteamaccount|<0A1B>|+map|c1a0",
    "quake|+set|rconPassword|<hunter2>|+set|fs_game|mod",
    "steam|-login|gordon|<hunter2>|-applaunch|70",
    "steam|steam://connect/10.0.0.1:27015/<hunter2>",
    "game|--api-key|<-Xy7_ab>|--pass|<hunter2>|--token=<пароль>",
    "env|GITHUB_TOKEN=<0a1b>|AWS_SECRET_ACCESS_KEY=<a/b+c=>|DB_PASS=<hunter2>|./game",
    "game|https://me:<p@ss>@example.org/a?level=3&access_token=<0a1b>&x=1#top",
    "game|https://<0a1b>@example.org|me:<hunter2>@host|Map?Password=<hunter2>",
    "sh|-c|A_TOKEN=<0a1b> ./game --password '<two words>' --secret=\"<a b>\" --level 3",
    "sh|-c|./game --token <0a1b>; sh -c \"./other --token \\\"<a b>\\\" -w\"",
    "sh|-c|'./game' '--accessToken' '<0a1b>' --password <a\\ b> -w",
    "sh|-c|curl -H 'Authorization: <Basic 0a1b>' -u me:<hunter2> x && sshpass -p <hunter2> ssh x",
];

const INNOCENT: &[&str] = &[
    "game --passes 3 --pass 2 --render-pass shadows --keyboard us --toggle-key Escape --author me",
    "game --tokenizer simple --token-file /run/token --no-password level1 --password --fullscreen",
    "env PWD=/home/me bash --login start.sh level1 ssh://deck@steamdeck:22 C:\\Games\\a@b.exe",
    "cannot read the token: it is missing; /usr/lib/libsecret: not found",
    "cannot hook Token::parse(char) or std::mutex::lock@GLIBCXX_3.4",
    "https://debuginfod.example.org:8002/buildid/0123456789abcdef0123456789abcdef01234567/debuginfo",
];

/// The command as it is typed, and as it should be stored.
fn plain_and_masked(marked: &str) -> (String, String) {
    let parts = marked.split(['<', '>']).enumerate();
    let masked = parts.map(|(index, part)| if index % 2 == 1 { MASK } else { part });
    let masked = String::from_iter(masked).replace('|', " ");
    (marked.replace(['<', '>'], ""), masked)
}

#[test]
fn credentials_are_masked_in_arguments_and_in_a_joined_line_and_only_once() {
    for marked in COMMANDS {
        let (plain, masked) = plain_and_masked(marked);
        assert_eq!(command_line(plain.split('|')), masked);
        assert_eq!(mask(&plain.replace('|', " ")), masked);
        assert_eq!(mask(&masked), masked);
    }
}

#[test]
fn an_argument_with_spaces_is_masked_whole() {
    let (plain, masked) =
        plain_and_masked("game|--password|<a b>|--secret=<c 'd>|PASSWORD=<e f>|-w");
    assert_eq!(command_line(plain.split('|')), masked);
}

#[test]
fn other_text_is_left_as_it_is() {
    for text in INNOCENT {
        assert_eq!(mask(text), *text);
        assert_eq!(command_line(text.split(' ')), *text);
    }
}

#[test]
fn no_mixture_of_syntax_panics() {
    let pieces = "--token|key|-login|-u|steam://connect|http://|=|:|@|/|\\|\"|'| |\0|é|?|[|x-token";
    let pieces = Vec::from_iter(pieces.split('|'));
    let mut rng = fastrand::Rng::with_seed(1);
    let mut changed = 0;
    for _ in 0..20_000 {
        let text = String::from_iter((0..10).map(|_| pieces[rng.usize(..pieces.len())]));
        changed += usize::from(mask(&text) != text);
    }
    assert!(changed > 0);
}

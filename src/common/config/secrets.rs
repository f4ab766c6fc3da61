//! Detects credentials, so that they are neither stored nor printed.

use url::Url;

/// The placeholder printed instead of a secret, as in Spark.
pub const REDACTED: &str = "*********(redacted)";

/// Substrings that mark a key's value as a secret. They are matched against the lowercase key
/// without separators.
const SECRET_KEY_SUBSTRINGS: [&str; 11] = [
    "accesskey",
    "accountkey",
    "apikey",
    "credential",
    "encryptionkey",
    "keylist",
    "passphrase",
    "passwd",
    "password",
    "privatekey",
    "secret",
];

/// Whether `value` of the setting, variable or property `key` is a credential, under any key
/// prefix.
pub fn is_secret(key: &str, value: &str) -> bool {
    is_secret_key(key) || contains_secret_url(value)
}

fn is_secret_key(key: &str) -> bool {
    let key = key.to_lowercase();
    let words = Vec::from_iter(key.split(|c: char| !c.is_alphanumeric()));
    let joined = words.concat();
    let has_word = |candidates: &[&str]| words.iter().any(|word| candidates.contains(word));
    SECRET_KEY_SUBSTRINGS
        .iter()
        .any(|part| joined.contains(part))
        || words.iter().any(|word| word.ends_with("token"))
        || has_word(&["pwd", "sas"])
        || has_word(&["key"]) && has_word(&["aws", "azure", "crypto", "fs", "gcp", "sse"])
}

/// Whether `text` contains a URL with a password or signature, such as a JDBC or presigned URL.
fn contains_secret_url(text: &str) -> bool {
    let is_secret_url = |word: &str| {
        let Some((_, rest)) = word.split_once("://") else {
            return false;
        };
        let mut parameters = rest
            .split(['?', '&', ';'])
            .skip(1)
            .filter_map(|pair| pair.split_once('='));
        Url::parse(&format!("scheme://{rest}")).is_ok_and(|url| url.password().is_some())
            || parameters.any(|(name, _)| {
                let name = name.to_lowercase();
                is_secret_key(&name) || name == "sig" || name.ends_with("signature")
            })
    };
    text.split(|c: char| c.is_whitespace() || "'\"".contains(c))
        .any(is_secret_url)
}

/// Whether `statements` may contain a credential in a `SET`, a property list or a URL.
pub fn contains_secret(statements: &str) -> bool {
    let words = || statements.split(|c: char| !(c.is_alphanumeric() || "._-:".contains(c)));
    let starts_assignments = |word: &str| {
        let keywords = [
            "set",
            "options",
            "tblproperties",
            "serdeproperties",
            "dbproperties",
        ];
        keywords
            .iter()
            .any(|keyword| word.eq_ignore_ascii_case(keyword))
    };
    contains_secret_url(statements)
        || words()
            .skip_while(|word| !starts_assignments(word))
            .any(is_secret_key)
}

/// Replaces each URL in `text` that contains a credential with [`REDACTED`].
pub fn redact_urls(text: &str) -> String {
    let words = text.split(' ').map(|word| {
        if contains_secret_url(word) {
            REDACTED
        } else {
            word
        }
    });
    Vec::from_iter(words).join(" ")
}

/// Returns `value`, or [`REDACTED`] if it is a secret.
pub fn redact_value<'a>(key: &str, value: &'a str) -> &'a str {
    if is_secret(key, value) {
        REDACTED
    } else {
        value
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn recognizes_credentials_under_any_prefix() {
        for key in [
            "aws.secret_access_key",
            "aws.session_token",
            "spark.hadoop.fs.s3a.bucket.sales.access.key",
            "fs.azure.account.key.shop.dfs.core.windows.net",
            "fs.azure.sas.container.shop",
            "fs.s3n.awsSecretAccessKey",
            "fs.s3a.encryption.key",
            "gcp.service_account_key",
            "javax.jdo.option.ConnectionPassword",
            "hivevar:db_pwd",
        ] {
            assert!(is_secret(key, "x"), "{key}");
        }
        for value in [
            "jdbc:mysql://db/x?user=a&password=b",
            "https://a:b@host/x",
            "https://h/x?sig=1",
        ] {
            assert!(is_secret("url", value), "{value}");
        }
        for key in [
            "tokenizer",
            "primary.key",
            "fs.s3a.endpoint",
            "mapkey.delim",
        ] {
            assert!(!is_secret(key, "s3://bucket/day=1"), "{key}");
        }
        assert!(contains_secret("SELECT 1; set fs.s3a.secret.key=x;"));
        assert!(!contains_secret("SELECT password FROM users;"));
    }
}

//! Splits a URI as `java.net.URI` does: by RFC 2396, without normalizing or decoding any part.
//! The `url` crate follows the WHATWG standard, which accepts and rewrites much more.

use std::net::Ipv6Addr;

const ANY_CHARACTERS: u128 = create_character_set(b";/?:@&=+$,[]");
const PATH_CHARACTERS: u128 = create_character_set(b";/:@&=+$,");
const AUTHORITY_CHARACTERS: u128 = create_character_set(b";:@&=+$,");
const USER_CHARACTERS: u128 = create_character_set(b";:&=+$,");

/// A bit for each ASCII character that is unreserved or one of `reserved`.
const fn create_character_set(reserved: &[u8]) -> u128 {
    let (mut set, mut code) = (0, 0u8);
    while code < 128 {
        if code.is_ascii_alphanumeric()
            || matches!(code, b'_' | b'-' | b'!' | b'.' | b'~' | b'\''..=b'*')
        {
            set |= 1 << code;
        }
        code += 1;
    }
    let mut index = 0;
    while index < reserved.len() {
        set |= 1 << reserved[index];
        index += 1;
    }
    set
}

#[derive(Default)]
pub struct Uri<'a> {
    pub scheme: Option<&'a str>,
    pub authority: Option<&'a str>,
    pub user: Option<&'a str>,
    pub host: Option<&'a str>,
    pub path: Option<&'a str>,
    pub query: Option<&'a str>,
    /// The path and the query.
    pub file: Option<&'a str>,
    pub fragment: Option<&'a str>,
}

/// Returns `None` if `text` is not a valid URI.
pub fn parse_uri(text: &str) -> Option<Uri<'_>> {
    let (mut rest, fragment) = split_optional(text, '#');
    check_characters(fragment.unwrap_or_default(), ANY_CHARACTERS)?;
    let mut uri = Uri {
        fragment,
        ..Uri::default()
    };
    if let Some(end) = rest.bytes().position(|byte| b":/?".contains(&byte))
        && let Some(after_scheme) = rest[end..].strip_prefix(':')
    {
        let scheme = &rest[..end];
        let is_valid = scheme.starts_with(|first: char| first.is_ascii_alphabetic())
            && (scheme.bytes()).all(|byte| byte.is_ascii_alphanumeric() || b"+-.".contains(&byte));
        if !is_valid || after_scheme.is_empty() {
            return None;
        }
        (uri.scheme, rest) = (Some(scheme), after_scheme);
        if !rest.starts_with('/') {
            return check_characters(rest, ANY_CHARACTERS).map(|()| uri);
        }
    }
    if let Some(after_slashes) = rest.strip_prefix("//") {
        let end = after_slashes.bytes().position(|byte| b"/?".contains(&byte));
        let authority;
        (authority, rest) = after_slashes.split_at(end.unwrap_or(after_slashes.len()));
        if !authority.is_empty() {
            uri.authority = Some(authority);
            match parse_server(authority) {
                Some((user, host)) => (uri.user, uri.host) = (user, Some(host)),
                None => check_characters(authority, AUTHORITY_CHARACTERS)?,
            }
        } else if rest.is_empty() && fragment.is_none() {
            return None;
        }
    }
    let (path, query) = split_optional(rest, '?');
    check_characters(path, PATH_CHARACTERS)?;
    check_characters(query.unwrap_or_default(), ANY_CHARACTERS)?;
    (uri.path, uri.query, uri.file) = (Some(path), query, Some(rest));
    Some(uri)
}

fn split_optional(text: &str, delimiter: char) -> (&str, Option<&str>) {
    (text.split_once(delimiter)).map_or((text, None), |(before, after)| (before, Some(after)))
}

/// Escape sequences and visible characters outside ASCII are allowed in addition to `allowed`.
fn check_characters(text: &str, allowed: u128) -> Option<()> {
    let is_valid = text
        .char_indices()
        .all(|(offset, character)| match character {
            '%' => (text.as_bytes().get(offset + 1..offset + 3))
                .is_some_and(|digits| digits.iter().all(u8::is_ascii_hexdigit)),
            '\0'..='\x7f' => allowed >> u32::from(character) & 1 == 1,
            _ => !character.is_whitespace() && !character.is_control(),
        });
    is_valid.then_some(())
}

/// The user and the host of an authority of the form `[user@]host[:port]`.
fn parse_server(authority: &str) -> Option<(Option<&str>, &str)> {
    let (user, address) = match authority.split_once('@') {
        Some((user, address)) => (Some(user), address),
        None => (None, authority),
    };
    check_characters(user.unwrap_or_default(), USER_CHARACTERS)?;
    let host = if let Some(rest) = address.strip_prefix('[') {
        let literal = rest.split_once(']')?.0;
        split_optional(literal, '%').0.parse::<Ipv6Addr>().ok()?;
        &address[..literal.len() + 2]
    } else {
        Some(split_optional(address, ':').0).filter(|host| is_host_name(host) || is_ipv4(host))?
    };
    let suffix = &address[host.len()..];
    let is_valid = suffix.is_empty()
        || (suffix.strip_prefix(':'))
            .is_some_and(|port| port.is_empty() || parse_digits(port).is_some());
    is_valid.then_some((user, host))
}

fn parse_digits(text: &str) -> Option<i32> {
    text.parse().ok().filter(|_| !text.starts_with(['+', '-']))
}

fn is_ipv4(host: &str) -> bool {
    host.split('.').count() == 4
        && host
            .split('.')
            .all(|part| parse_digits(part).is_some_and(|value| value <= 255))
}

fn is_host_name(host: &str) -> bool {
    let host = host.strip_suffix('.').unwrap_or(host);
    let is_label = |label: &[u8]| {
        label.first().is_some_and(u8::is_ascii_alphanumeric)
            && label.last() != Some(&b'-')
            && label
                .iter()
                .all(|&byte| byte.is_ascii_alphanumeric() || byte == b'-')
    };
    host.as_bytes().split(|&byte| byte == b'.').all(is_label)
        && (host.rsplit_once('.'))
            .is_none_or(|(_, last)| last.starts_with(|first: char| first.is_ascii_alphabetic()))
}

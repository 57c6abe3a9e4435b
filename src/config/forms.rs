//! The forms that a setting's value can take, each with its way from text and back.

use std::collections::BTreeMap;
use std::marker::PhantomData;
use std::num::IntErrorKind;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use crate::client::settings::{DURATION_MAX, HIDDEN, Secret, SecurityProtocol, Source, TlsVersion};
use crate::producer::partitioner::Keyless;
use crate::producer::settings::{Priority, SpoolMode};
use crate::protocol::produce::Acks;
use crate::runtime::IoDriver;

pub(super) trait Form<T> {
    /// Completes "it must be ...".
    fn allowed() -> String;
    fn parse(text: &str) -> Option<T>;
    /// Set if a value that is refused must not be quoted.
    const COMPLAINT: Option<&str> = None;
    /// `None` if the setting is not set.
    fn show(value: &T) -> Option<String>;
}

macro_rules! form {
    ($(#[$doc:meta])* $name:ident for $value:ty, $allowed:expr, $parse:expr, $show:expr) => {
        $(#[$doc])*
        pub(super) struct $name;

        impl Form<$value> for $name {
            fn allowed() -> String {
                $allowed.into()
            }

            fn parse(text: &str) -> Option<$value> {
                let parse: fn(&str) -> Option<$value> = $parse;
                parse(text)
            }

            fn show(value: &$value) -> Option<String> {
                let show: fn(&$value) -> Option<String> = $show;
                show(value)
            }
        }
    };
}
pub(super) use form;

form!(Text for String, "text", |text| Some(text.into()), |text| Some(text.clone()));
form!(Directory for PathBuf, "a path", |text| Some(text.into()), |path| shown(&path.display()));
form!(Password for Secret, "text", |text| Some(Secret::new(text)), |_| Some(HIDDEN.into()));
form!(Count for usize, "a whole number", size, shown);
form!(Retries for u32, "a whole number from 0 to 4294967295", number, shown);
form!(Bytes for usize, "a whole number of bytes", size, shown);
form!(Kibibytes for usize, "a whole number of KiB", |text| Some(size(text)?.saturating_mul(1024)), |_| None);

form!(
    Millis for Duration,
    "a number of milliseconds",
    |text| {
        let seconds = number::<f64>(text).filter(|millis| millis.is_finite())? / 1e3;
        Duration::try_from_secs_f64(seconds.min(DURATION_MAX.as_secs_f64())).ok().map(|time| time.min(DURATION_MAX))
    },
    |time| shown(&(time.as_micros() as f64 / 1e3))
);

form!(
    MillisOrNever for Duration,
    "a number of milliseconds, or 0 or -1 for no limit",
    |text| if matches!(text, "0" | "-1") { Some(DURATION_MAX) } else { Millis::parse(text) },
    Millis::show
);

form!(
    /// Unlike the other times, it can be months.
    Age for Option<Duration>,
    "a whole number of milliseconds, or 0 or -1 for no limit",
    |text| if matches!(text, "0" | "-1") { Some(None) } else { Some(Some(Duration::from_millis(number(text)?))) },
    |age| shown(&(*age)?.as_millis())
);

form!(
    /// It has a floor, because 0 would have the work done in a loop.
    Interval for Duration,
    "a number of milliseconds, or -1 for never",
    |text| if text == "-1" { Some(DURATION_MAX) } else { Some(Millis::parse(text)?.max(Duration::from_millis(100))) },
    Millis::show
);

form!(
    SocketBuffer for Option<usize>,
    "a whole number of bytes below 2 GiB, or 0 or -1 for the kernel's choice",
    |text| number::<i32>(text).filter(|&bytes| bytes >= -1).map(|bytes| (bytes > 0).then_some(bytes as usize)),
    |bytes| bytes.map_or(Some("-1".into()), |bytes| shown(&bytes))
);

form!(Cores for Vec<usize>, "core numbers below 4096, like 2,3 or 4-7", cores, |cores| joined(cores));

form!(
    FilePath for Source,
    "a path",
    |text| Some(Source::File(text.into())),
    |source| if let Source::File(path) = source { shown(&path.display()) } else { None }
);

form!(
    /// Hidden even where it should hold certificates only, since a key is often pasted along with them.
    InlinePem for Source,
    "PEM text",
    |text| Some(Source::Pem(Secret::new(text))),
    |source| matches!(source, Source::Pem(_)).then(|| HIDDEN.into())
);

form!(Names for Vec<String>, "a list of names", |text| Some(items(text).map(Into::into).collect()), |names| joined(names));

form!(
    HostNameCheck for bool,
    "https, or none or nothing to skip the check",
    |text| choose(&[("https", true), ("none", false), ("", false)], text),
    |&check| Some(if check { "https" } else { "none" }.into())
);

form!(
    /// Older versions may be listed, as they often are, but are never offered.
    TlsVersions for Vec<TlsVersion>,
    "a list with TLSv1.2 or TLSv1.3 in it",
    tls_versions,
    |versions| joined(versions.iter().filter_map(OneOf::show))
);

pub(super) struct Extensions;

impl Form<BTreeMap<String, Secret>> for Extensions {
    const COMPLAINT: Option<&str> = Some("each of its items must be name=value");

    fn allowed() -> String {
        "a list like name=value,name=value".into()
    }

    fn parse(text: &str) -> Option<BTreeMap<String, Secret>> {
        items(text).map(|item| item.split_once('=').map(|(name, text)| (name.into(), Secret::new(text)))).collect()
    }

    fn show(extensions: &BTreeMap<String, Secret>) -> Option<String> {
        joined(extensions.keys().map(|name| format!("{name}={HIDDEN}")))
    }
}

/// A form that may also be empty, which unsets the setting.
pub(super) struct Optional<F>(PhantomData<F>);

impl<T, F: Form<T>> Form<Option<T>> for Optional<F> {
    fn allowed() -> String {
        F::allowed()
    }

    fn parse(text: &str) -> Option<Option<T>> {
        if text.is_empty() { Some(None) } else { F::parse(text).map(Some) }
    }

    fn show(value: &Option<T>) -> Option<String> {
        F::show(value.as_ref()?)
    }
}

/// A type whose values go by names. A value's first name is the one shown.
pub(super) trait Named: Copy + PartialEq + 'static {
    const NAMES: &[(&str, Self)];
}

/// The form of every `Named` type.
pub(super) struct OneOf;

impl<T: Named> Form<T> for OneOf {
    fn allowed() -> String {
        let names: Vec<_> = T::NAMES.iter().map(|(name, _)| *name).collect();
        let (last, others) = names.split_last().unwrap_or((&"", &[]));
        format!("{} or {last}", others.join(", "))
    }

    fn parse(text: &str) -> Option<T> {
        choose(T::NAMES, text)
    }

    fn show(value: &T) -> Option<String> {
        T::NAMES.iter().find(|(_, named)| named == value).map(|(name, _)| name.to_string())
    }
}

impl Named for bool {
    const NAMES: &[(&str, Self)] = &[("true", true), ("false", false), ("1", true), ("0", false)];
}

impl Named for Option<bool> {
    const NAMES: &[(&str, Self)] =
        &[("auto", None), ("true", Some(true)), ("false", Some(false)), ("1", Some(true)), ("0", Some(false))];
}

impl Named for Acks {
    const NAMES: &[(&str, Self)] = &[("all", Self::All), ("-1", Self::All), ("1", Self::Leader), ("0", Self::None)];
}

impl Named for IoDriver {
    const NAMES: &[(&str, Self)] = &[("auto", Self::Auto), ("io_uring", Self::IoUring), ("epoll", Self::Epoll)];
}

impl Named for Priority {
    const NAMES: &[(&str, Self)] = &[("normal", Self::Normal), ("high", Self::High)];
}

impl Named for SpoolMode {
    const NAMES: &[(&str, Self)] = &[("off", Self::Off), ("overflow", Self::Overflow), ("durable", Self::Durable)];
}

impl Named for Keyless {
    const NAMES: &[(&str, Self)] = &[
        ("adaptive", Self::Adaptive),
        ("sticky", Self::Sticky),
        ("round_robin", Self::RoundRobin),
        ("hash_as_empty", Self::HashAsEmpty),
    ];
}

impl Named for SecurityProtocol {
    const NAMES: &[(&str, Self)] = &[
        ("PLAINTEXT", Self { tls: false, sasl: false }),
        ("SSL", Self { tls: true, sasl: false }),
        ("SASL_PLAINTEXT", Self { tls: false, sasl: true }),
        ("SASL_SSL", Self { tls: true, sasl: true }),
    ];
}

impl Named for TlsVersion {
    const NAMES: &[(&str, Self)] = &[("TLSv1.3", Self::V1_3), ("TLSv1.2", Self::V1_2), ("TLS", Self::V1_3)];
}

/// Looks a name up, whatever its letter case and whether its words are joined by `-` or `_`.
pub(super) fn choose<T: Copy>(names: &[(&str, T)], text: &str) -> Option<T> {
    let text = text.replace('-', "_");
    names.iter().find(|(name, _)| name.replace('-', "_").eq_ignore_ascii_case(&text)).map(|&(_, value)| value)
}

pub(super) fn number<T: FromStr>(text: &str) -> Option<T> {
    text.parse().ok()
}

pub(super) fn shown<T: ToString>(value: &T) -> Option<String> {
    Some(value.to_string())
}

/// A number too large to hold is left for the check of its range to refuse, which can name that range.
fn size(text: &str) -> Option<usize> {
    text.parse::<usize>().map_or_else(|error| (*error.kind() == IntErrorKind::PosOverflow).then_some(usize::MAX), Some)
}

/// Java logs a list in brackets.
fn items(list: &str) -> impl Iterator<Item = &str> {
    let list = list.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).unwrap_or(list);
    list.split(',').map(str::trim).filter(|item| !item.is_empty())
}

fn joined<T: ToString>(items: impl IntoIterator<Item = T>) -> Option<String> {
    let items: Vec<_> = items.into_iter().map(|item| item.to_string()).collect();
    (!items.is_empty()).then(|| items.join(","))
}

fn tls_versions(list: &str) -> Option<Vec<TlsVersion>> {
    if list.is_empty() {
        return Some(vec![TlsVersion::V1_2, TlsVersion::V1_3]);
    }
    let is_old =
        |name: &str| ["TLSv1.1", "TLSv1", "SSLv3", "SSLv2Hello"].iter().any(|old| old.eq_ignore_ascii_case(name));
    let versions: Vec<_> = items(list).filter(|name| !is_old(name)).map(OneOf::parse).collect::<Option<_>>()?;
    (!versions.is_empty()).then_some(versions)
}

fn cores(list: &str) -> Option<Vec<usize>> {
    const CORES_MAX: usize = 4096;
    let mut cores = Vec::new();
    for item in items(list) {
        let (first, last) = item.split_once('-').unwrap_or((item, item));
        let (first, last): (usize, usize) = (number(first.trim())?, number(last.trim())?);
        if first > last || last >= CORES_MAX || cores.len() >= CORES_MAX {
            return None;
        }
        cores.extend(first..=last);
    }
    Some(cores)
}

//! The settings that one topic can have. A property for one is its name, a dot and the topic's name.

use std::time::Duration;

use super::compound::Codec;
use super::forms::{Bytes, Form, Millis, MillisOrNever, OneOf};
use crate::producer::settings::{Priority, ProducerSettings, SpoolMode, TopicSettings};
use crate::protocol::batch::Compression;

pub(super) struct TopicSetting {
    pub name: &'static str,
    pub allowed: fn() -> String,
    /// `None` if the text is not allowed.
    pub parse: fn(&ProducerSettings, &str) -> Option<TopicSettings>,
    pub show: fn(&TopicSettings) -> Option<String>,
}

macro_rules! setting {
    ($name:literal, $form:ty, $value:ty, $field:ident) => {
        setting!($name, $form, $value, $field, |_, value| value)
    };
    ($name:literal, $form:ty, $value:ty, $field:ident, $refine:expr) => {
        TopicSetting {
            name: $name,
            allowed: <$form as Form<$value>>::allowed,
            parse: |settings, text| Some(TopicSettings::new().$field($refine(settings, <$form>::parse(text)?))),
            show: |own| <$form>::show(&own.$field?),
        }
    };
}

pub(super) static ALL: &[TopicSetting] = &[
    setting!("linger.ms", Millis, Duration, linger),
    setting!("latency.budget.ms", Millis, Duration, latency_budget),
    setting!("batch.size", Bytes, usize, batch_size),
    setting!("compression.type", Codec, Compression, compression, ProducerSettings::with_level),
    setting!("delivery.timeout.ms", MillisOrNever, Duration, delivery_timeout),
    setting!("record.deadline.ms", Millis, Duration, deadline),
    setting!("max.block.ms", Millis, Duration, max_block),
    setting!("enable.gapless.guarantee", OneOf, bool, gapless),
    setting!("priority", OneOf, Priority, priority),
    setting!("buffer.memory.reserved", Bytes, usize, reserved_memory),
    setting!("spool.mode", OneOf, SpoolMode, spool_mode),
];

/// The setting and the topic that a property's name stands for.
pub(super) fn find(name: &str) -> Option<(&'static TopicSetting, &str)> {
    let topic_of =
        |setting: &TopicSetting| name.strip_prefix(setting.name)?.strip_prefix('.').filter(|it| !it.is_empty());
    ALL.iter().find_map(|setting| Some((setting, topic_of(setting)?)))
}

//! Makes doctests of the manual's snippets.

macro_rules! pages {
    ($($name:ident $path:literal)*) => {$(
        #[doc = include_str!($path)]
        mod $name {}
    )*};
}

#[cfg(feature = "schema-registry")]
pages!(schema_registry "../docs/schema-registry.md");

pages! {
    readme "../README.md"
    c "../docs/c.md"
    command "../docs/command.md"
    configuration "../docs/configuration.md"
    consumer "../docs/consumer.md"
    embedded_broker "../docs/embedded-broker.md"
    event_loops "../docs/event-loops.md"
    guarantees "../docs/guarantees.md"
    migration "../docs/migration.md"
    security "../docs/security.md"
    services "../docs/services.md"
    spool "../docs/spool.md"
    transactions "../docs/transactions.md"
    tuning "../docs/tuning.md"
    zero_copy_batching "../docs/zero-copy-batching.md"
}

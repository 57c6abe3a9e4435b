//! Opens any bytes as a spool, and reads it out. A panic is a failure, and so is an allocation past `-malloc_limit_mb`.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    kafring::read_any_spool(input);
});

//! Feeds any bytes to the decoder of any reply. A panic is a failure, and so is an allocation past `-malloc_limit_mb`.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    kafring::decode_any_reply(input);
});

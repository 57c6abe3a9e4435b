//! What belongs to one socket of a connection: its TLS session, the broker's versions, and the requests in flight.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use kafka_protocol::messages::ApiKey;

use super::in_flight::{Expected, InFlightRequests};
use super::tls::TlsSession;
use crate::client::Cause;
use crate::client::settings::ConnectionSettings;
use crate::protocol::{ApiRequest, Versions};
use crate::runtime::{Action, Frame, Instant, Io, SocketId};

pub(super) struct Channel {
    pub settings: Arc<ConnectionSettings>,
    pub socket: SocketId,
    pub tls: Option<TlsSession>,
    pub versions: Versions,
    pub in_flight: InFlightRequests,
    pub throttled_until: Option<Instant>,
}

impl Channel {
    pub fn new(settings: Arc<ConnectionSettings>, socket: SocketId) -> Self {
        let (versions, in_flight) = Default::default();
        Self { settings, socket, tls: None, versions, in_flight, throttled_until: None }
    }

    /// Forgets the socket, which the caller has closed, and makes ready for the next.
    pub fn reset(&mut self, io: &mut Io) {
        self.socket.attempt = self.socket.attempt.wrapping_add(1);
        if let Some(tls) = self.tls.take() {
            tls.abandon(io);
        }
        (self.in_flight, self.throttled_until) = Default::default();
    }

    pub fn begin_request(&self, key: ApiKey, version: i16, io: &mut Io) -> Frame {
        self.in_flight.begin(io.frame(), key, version, &self.settings.client_id)
    }

    pub fn send(&mut self, frame: Frame, expected: Expected, now: Instant, io: &mut Io) {
        let frame = self.in_flight.finish(frame, expected, now);
        match &mut self.tls {
            Some(tls) => tls.send(frame, self.socket, io),
            None => io.push(self.socket, Action::Send(frame)),
        }
    }

    /// The newest version of `R` that is `allowed`, and that both sides speak.
    pub fn version_of<R: ApiRequest>(&self, allowed: RangeInclusive<i16>) -> Result<i16, Cause> {
        let (oldest, newest) = R::VERSIONS_SPOKEN.into_inner();
        Ok(self.versions.pick(R::KEY, oldest.max(*allowed.start())..=newest.min(*allowed.end()))?)
    }

    pub fn request<R: ApiRequest>(&mut self, request: &R, now: Instant, io: &mut Io) -> Result<(), Cause> {
        self.request_in(self.version_of::<R>(R::VERSIONS_SPOKEN)?, request, now, io)
    }

    pub fn request_in<R: ApiRequest>(
        &mut self,
        version: i16,
        request: &R,
        now: Instant,
        io: &mut Io,
    ) -> Result<(), Cause> {
        let key = ApiKey::try_from(R::KEY).map_err(|()| Cause::Unsupported(R::KEY))?;
        let mut frame = self.begin_request(key, version, io);
        request.encode(&mut frame.bytes, version).map_err(|_| Cause::Unsupported(R::KEY))?;
        self.send(frame, Expected::Reply, now, io);
        Ok(())
    }

    pub fn throttle(&mut self, pause: Duration, now: Instant) {
        if !pause.is_zero() {
            self.throttled_until = Some(now + pause);
            self.in_flight.restart_time(now + pause);
        }
    }

    /// When the oldest request times out.
    pub fn request_deadline(&self) -> Option<Instant> {
        self.in_flight.waiting_since().map(|since| since + self.settings.request_timeout)
    }

    pub fn handle_sent(&mut self, io: &mut Io) {
        if self.tls.as_mut().is_none_or(|tls| tls.sent(self.socket, io)) {
            self.in_flight.sent();
        }
    }

    pub fn handle_received(&mut self, bytes: &[u8], io: &mut Io) -> Result<(), Cause> {
        match &mut self.tls {
            Some(tls) => return tls.receive(bytes, |plaintext| self.in_flight.receive(plaintext), self.socket, io),
            None => self.in_flight.receive(bytes),
        }
        Ok(())
    }
}

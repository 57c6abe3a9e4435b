//! A plaintext proxy in front of each broker, which can lose replies after the broker has acted on their requests.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex, mpsc};
use std::thread;

use kafka_protocol::messages::ApiKey;

use super::wait_until;

/// What becomes of a connection whose reply is lost.
#[derive(Clone, Copy, Debug)]
pub enum Loss {
    /// It is closed.
    Close,
    /// It stays open, and carries no more replies.
    Silence,
}

#[derive(Debug, Default)]
struct Rule {
    /// Every so many replies to this kind of request, one is lost in this way.
    losing: Option<(ApiKey, u64, Loss)>,
    seen: u64,
    lost: u64,
}

impl Rule {
    fn loss_of(&mut self, api_key: i16) -> Option<Loss> {
        let (_, every, loss) = self.losing.filter(|(kind, ..)| *kind as i16 == api_key)?;
        self.seen += 1;
        let lose = self.seen.is_multiple_of(every);
        self.lost += u64::from(lose);
        lose.then_some(loss)
    }
}

#[derive(Debug)]
pub struct Proxy {
    ports: Vec<u16>,
    rule: Arc<Mutex<Rule>>,
}

impl Proxy {
    /// Its accepting threads last as long as the process.
    pub(super) fn start(broker_ports: &[u16]) -> Proxy {
        let rule = Arc::<Mutex<Rule>>::default();
        let listen = |&broker_port: &u16| {
            let listener = TcpListener::bind("127.0.0.1:0").unwrap();
            let (port, rule) = (listener.local_addr().unwrap().port(), rule.clone());
            thread::spawn(move || {
                for client in listener.incoming().flatten() {
                    let rule = rule.clone();
                    thread::spawn(move || relay(&client, &TcpStream::connect(("127.0.0.1", broker_port))?, &rule));
                }
            });
            port
        };
        Proxy { ports: broker_ports.iter().map(listen).collect(), rule }
    }

    pub(super) fn ports(&self) -> &[u16] {
        &self.ports
    }

    /// From now on, loses one in `every` of the replies to `kind`.
    pub fn lose_replies(&self, kind: ApiKey, every: u64, loss: Loss) {
        let mut rule = self.rule.lock().unwrap();
        *rule = Rule { losing: Some((kind, every, loss)), seen: 0, lost: rule.lost };
    }

    /// Loses one in `every` of the replies to `kind`, until `count` are lost, and waits for that.
    pub fn lose_some(&self, kind: ApiKey, every: u64, loss: Loss, count: u64) {
        let goal = self.replies_lost() + count;
        self.lose_replies(kind, every, loss);
        wait_until("enough replies are lost", || self.replies_lost() >= goal);
        self.stop_losing();
    }

    pub fn stop_losing(&self) {
        self.rule.lock().unwrap().losing = None;
    }

    pub fn replies_lost(&self) -> u64 {
        self.rule.lock().unwrap().lost
    }
}

/// A frame with its length in front.
fn read_frame(mut stream: &TcpStream) -> io::Result<Vec<u8>> {
    let mut length = [0; 4];
    stream.read_exact(&mut length)?;
    let mut frame = vec![0; 4 + u32::from_be_bytes(length) as usize];
    frame[..4].copy_from_slice(&length);
    stream.read_exact(&mut frame[4..])?;
    Ok(frame)
}

fn relay(client: &TcpStream, broker: &TcpStream, rule: &Mutex<Rule>) -> io::Result<()> {
    client.set_nodelay(true)?;
    broker.set_nodelay(true)?;
    let close = || [client, broker].map(|stream| stream.shutdown(Shutdown::Both));
    let (asked, unanswered) = mpsc::channel();
    thread::scope(|scope| {
        scope.spawn(move || (relay_requests(client, broker, &asked), close()));
        let _ = (relay_replies(broker, client, &unanswered, rule), close());
    });
    Ok(())
}

/// A request's API key and correlation id.
type Asked = (i16, Vec<u8>);

fn relay_requests(client: &TcpStream, mut broker: &TcpStream, asked: &mpsc::Sender<Asked>) -> io::Result<()> {
    loop {
        let frame = read_frame(client)?;
        asked.send((i16::from_be_bytes([frame[4], frame[5]]), frame[8..12].to_vec())).map_err(io::Error::other)?;
        broker.write_all(&frame)?;
    }
}

fn relay_replies(
    mut broker: &TcpStream,
    mut client: &TcpStream,
    unanswered: &mpsc::Receiver<Asked>,
    rule: &Mutex<Rule>,
) -> io::Result<()> {
    loop {
        let frame = read_frame(broker)?;
        // Requests with acks=0 get no reply, and are passed over here.
        let (api_key, _) = unanswered.try_iter().find(|(_, id)| *id == frame[4..8]).expect("a reply to no request");
        let loss = rule.lock().unwrap().loss_of(api_key);
        match loss {
            None => client.write_all(&frame)?,
            Some(Loss::Close) => return Ok(()),
            Some(Loss::Silence) => return io::copy(&mut broker, &mut io::sink()).map(drop),
        }
    }
}

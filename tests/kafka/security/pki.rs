//! Certificates and stores, made by the tools that users make theirs with: `openssl` and `keytool`.

use std::fs;
use std::process::Command;

use crate::harness::process::{Scratch, run};

const EC: &str = "-algorithm EC -pkeyopt ec_paramgen_curve:P-256";
const P521: &str = "-algorithm EC -pkeyopt ec_paramgen_curve:P-521";
const RSA: &str = "-algorithm RSA";
const LOOPBACK: &str = "subjectAltName=IP:127.0.0.1,DNS:localhost";

pub struct Pki(Scratch);

impl Pki {
    /// Each `NAME` has `NAME.pem`, `NAME.key`, and both in `NAME.both`.
    pub fn make() -> Pki {
        let pki = Pki(Scratch::new());
        for name in ["ca", "other-ca", "self-signed"] {
            pki.tool(&format!("openssl genpkey {EC} -out {name}.key"));
            pki.tool(&format!("openssl req -x509 -key {name}.key -subj /CN={name} -addext {LOOPBACK} -out {name}.pem"));
            pki.bundle(name, &[]);
        }
        pki.issue("intermediate", EC, "ca", 2, "basicConstraints=critical,CA:TRUE");
        pki.issue("broker", EC, "intermediate", 2, LOOPBACK);
        pki.bundle("broker", &["intermediate.pem"]);
        pki.issue("rsa-broker", RSA, "ca", 2, LOOPBACK);
        pki.issue("misnamed", EC, "ca", 2, "subjectAltName=DNS:elsewhere.invalid");
        pki.issue("expired", EC, "ca", -1, LOOPBACK);
        pki.issue("client", RSA, "ca", 2, "extendedKeyUsage=clientAuth");
        pki.issue("chained-client", EC, "intermediate", 2, "extendedKeyUsage=clientAuth");
        pki.issue("stranger", EC, "other-ca", 2, "extendedKeyUsage=clientAuth");
        pki.issue("common-name", EC, "ca", 2, "extendedKeyUsage=serverAuth");
        pki.issue("p521", P521, "ca", 2, &format!("{LOOPBACK}\nbasicConstraints=CA:TRUE"));
        pki.issue("under-p521", EC, "p521", 2, LOOPBACK);
        pki.bundle("under-p521", &["p521.pem"]);
        // Without extensions, OpenSSL before 3.2 issues version 1, as in most guides to Kafka.
        pki.issue("bare-client", EC, "ca", 2, "");

        let export = "openssl pkcs12 -export -passout pass:store-secret";
        let old_ciphers = "-keypbe PBE-SHA1-3DES -certpbe PBE-SHA1-3DES -macalg sha1";
        let import = "keytool -importcert -noprompt -file ca.pem -storepass store-secret";
        for line in [
            "openssl pkcs8 -topk8 -in client.key -passout pass:key-secret -out client.encrypted.key",
            "openssl pkcs8 -topk8 -in client.key -v1 PBE-SHA1-3DES -passout pass:key-secret -out client.3des.key",
            "openssl rsa -in client.key -traditional -out client.pkcs1.key",
            "openssl rsa -in client.key -traditional -aes128 -passout pass:key-secret -out client.old.key",
            "openssl ec -in bare-client.key -out bare-client.sec1.key",
            &format!("{export} -in client.pem -inkey client.key -name client -out client.p12"),
            &format!("{export} {old_ciphers} -in client.pem -inkey client.key -out client.old.p12"),
            &format!("{export} -in chained-client.both -certfile intermediate.pem -out chained-client.p12"),
            &format!("{import} -storetype JKS -keystore truststore.jks"),
            &format!("{import} -storetype PKCS12 -keystore truststore.p12"),
            "keytool -importkeystore -srckeystore client.p12 -srcstorepass store-secret -srcalias client \
                -destkeystore client.jks -deststoretype JKS -deststorepass store-secret -destkeypass key-secret",
        ] {
            pki.tool(line);
        }
        pki
    }

    pub fn path(&self, file: &str) -> String {
        format!("{}/{file}", self.0.path.display())
    }

    pub fn text(&self, file: &str) -> String {
        fs::read_to_string(self.path(file)).unwrap()
    }

    pub fn write(&self, file: &str, content: &str) -> String {
        fs::write(self.path(file), content).unwrap();
        self.path(file)
    }

    fn issue(&self, name: &str, algorithm: &str, issuer: &str, days: i32, extensions: &str) {
        self.write("extensions", extensions);
        let extensions = if extensions.is_empty() { "" } else { "-extfile extensions" };
        self.tool(&format!("openssl genpkey {algorithm} -out {name}.key"));
        self.tool(&format!("openssl req -new -key {name}.key -subj /CN=alice/OU={name} -out request"));
        let signer = format!("-CA {issuer}.pem -CAkey {issuer}.key -CAcreateserial");
        self.tool(&format!("openssl x509 -req -in request {signer} -days {days} {extensions} -out {name}.pem"));
        self.bundle(name, &[]);
    }

    fn bundle(&self, name: &str, issuers: &[&str]) {
        let issuers: String = issuers.iter().map(|issuer| self.text(issuer)).collect();
        let own = self.text(&format!("{name}.key")) + &self.text(&format!("{name}.pem"));
        self.write(&format!("{name}.both"), &(own + &issuers));
    }

    fn tool(&self, line: &str) {
        let mut words = line.split_whitespace();
        run(Command::new(words.next().unwrap()).args(words).current_dir(&self.0.path));
    }
}

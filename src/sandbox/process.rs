//! Child processes that end with their owner, and ports for them.

use std::{
    fmt,
    fs::{self, File},
    net::{Ipv4Addr, TcpListener, UdpSocket},
    path::{Path, PathBuf},
    process::{Child, Stdio},
};

use tokio::{io::AsyncWriteExt, process::Command};

use super::Error;

/// Killed when dropped.
pub struct Process {
    child: Child,
    name: String,
    log: PathBuf,
}

impl Process {
    /// Its output is added to the file `log`.
    pub fn start(command: &mut Command, log: &Path) -> Result<Self, Error> {
        let name = name_of(command);
        let file = File::options().create(true).append(true).open(log)?;
        let child = command
            .as_std_mut()
            .stdin(Stdio::null())
            .stdout(file.try_clone()?)
            .stderr(file)
            .spawn();
        Ok(Process {
            child: child.map_err(|error| Error::Spawn(name.clone(), error))?,
            name,
            log: log.into(),
        })
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn log(&self) -> String {
        fs::read_to_string(&self.log).unwrap_or_default()
    }

    /// Fails with the end of its log if it has exited.
    pub fn check(&mut self) -> Result<(), Error> {
        let Some(status) = self.child.try_wait()? else {
            return Ok(());
        };
        let log = self.log();
        let lines: Vec<_> = log.lines().collect();
        Err(Error::Failed {
            program: self.name.clone(),
            output: format!(
                "{status}\n{}",
                lines[lines.len().saturating_sub(5)..].join("\n")
            ),
        })
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // Its data is thrown away, and the API server takes ten seconds over a polite request.
        drop(self.child.kill());
        drop(self.child.wait());
    }
}

/// Runs a command to its end. Returns its standard output and then its standard error.
pub(super) async fn output_of(command: &mut Command, input: &str) -> Result<String, Error> {
    let program = name_of(command);
    let child = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn();
    let mut child = child.map_err(|error| Error::Spawn(program.clone(), error))?;
    let stdin = child.stdin.take();
    // A program that fails early stops reading, and its own message says why.
    let feed = async move { stdin?.write_all(input.as_bytes()).await.ok() };
    let (_, output) = tokio::join!(feed, child.wait_with_output());
    let output = output?;
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat())
        .trim_end()
        .to_owned();
    if output.status.success() {
        Ok(text)
    } else {
        Err(Error::Failed {
            program,
            output: text,
        })
    }
}

fn name_of(command: &Command) -> String {
    Path::new(command.as_std().get_program())
        .file_name()
        .unwrap_or_default()
        .to_string_lossy()
        .into()
}

/// A loopback port that stays ours between being chosen and being listened on, and across restarts:
/// it lies below those that outgoing connections get, and other sandboxes see that its UDP twin is
/// taken.
pub struct Port {
    pub number: u16,
    _twin: UdpSocket,
}

impl Port {
    pub fn reserve() -> Result<Port, Error> {
        let free = |number| {
            let twin = UdpSocket::bind((Ipv4Addr::LOCALHOST, number)).ok()?;
            TcpListener::bind((Ipv4Addr::LOCALHOST, number))
                .ok()
                .map(|_| Port {
                    number,
                    _twin: twin,
                })
        };
        (21_000..30_000)
            .find_map(free)
            .ok_or_else(|| std::io::Error::from(std::io::ErrorKind::AddrInUse).into())
    }
}

impl fmt::Display for Port {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "127.0.0.1:{}", self.number)
    }
}

//! A relay between the operator and the API server, whose connections can be made to die without a
//! word.

use std::{fs, sync::Arc};

use serde_json::Value;
use tokio::{
    io::copy_bidirectional,
    net::{TcpListener, TcpStream},
    sync::Notify,
    task::{AbortHandle, JoinSet},
};
use yarnq::sandbox::Port;

use crate::harness::{Cluster, block_on, spawn};

pub struct Cable {
    cut: Arc<Notify>,
    relaying: AbortHandle,
    _port: Port,
}

impl Cable {
    /// Operators that start from now on use it.
    pub fn lay(c: &Cluster) -> Cable {
        let port = Port::reserve().unwrap();
        let cut = Arc::new(Notify::new());
        let path = c.plane.path("yarnq.kubeconfig");
        let mut kubeconfig: Value = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
        let server = std::mem::replace(
            &mut kubeconfig["clusters"][0]["cluster"]["server"],
            format!("https://{port}").into(),
        );
        fs::write(path, kubeconfig.to_string()).unwrap();
        let listener = block_on(TcpListener::bind(port.to_string())).unwrap();
        let relaying = spawn(relay(
            listener,
            server.as_str().unwrap().replace("https://", ""),
            cut.clone(),
        ));
        Cable {
            cut,
            relaying,
            _port: port,
        }
    }

    /// Connections that are open stay open and carry nothing. New ones work.
    pub fn cut(&self) {
        self.cut.notify_waiters();
    }
}

impl Drop for Cable {
    fn drop(&mut self) {
        self.relaying.abort();
    }
}

async fn relay(listener: TcpListener, server: String, cut: Arc<Notify>) {
    let mut connections = JoinSet::new();
    while let Ok((mut near, _)) = listener.accept().await {
        let (Ok(mut far), cut) = (TcpStream::connect(&server).await, cut.clone()) else {
            continue;
        };
        drop((near.set_nodelay(true), far.set_nodelay(true)));
        connections.spawn(async move {
            tokio::select! {
                _ = copy_bidirectional(&mut near, &mut far) => {}
                () = cut.notified() => drop(tokio::io::copy(&mut near, &mut tokio::io::sink()).await),
            }
        });
    }
}

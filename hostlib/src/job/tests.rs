use super::*;

fn assert_shareable<T: Send + Sync>(_: &T) {}

#[test]
fn without_a_launcher_the_job_is_one_process() {
    let job = Job::join().unwrap();
    assert_eq!(job.capability().to_string(), "N0C2-2-2N0-0R1b");
    assert_eq!((job.vpid_before(Vpid(0)), job.vpid_after(Vpid(0))), (Vpid(0), Vpid(0)));
    assert_eq!(job.address().context(), None);
    job.barrier().unwrap();
    assert_shareable(&job);
}

#[test]
fn running_out_of_ports_or_queues_names_the_limit() {
    let job = Job::join().unwrap();
    assert_eq!((0..1000).map_while(|_| job.tagged_port().ok()).count(), 255);
    assert!(matches!(job.tagged_port(), Err(Error::Exhausted { limit: 255, .. })));
    assert_eq!((0..1000).map_while(|_| job.queue().ok()).count(), 6);
    assert!(matches!(job.queue(), Err(Error::Exhausted { limit: 6, .. })));
}

#[test]
fn a_bad_vpid_says_which_there_are() {
    let job = Job::join().unwrap();
    let error = job.tagged_port().unwrap().send(Vpid(3), 0, &[]).unwrap_err();
    assert_eq!(error.to_string(), "there is no VPID 3\nhelp: this process knows VPIDs 0 to 0");
}

#[test]
fn a_peer_on_another_node_needs_a_card() {
    let elsewhere = crate::raw::Endpoint::open(&Config { node: 5, ..Config::default() }).unwrap();
    assert!(matches!(Job::join().unwrap().add_peer(&elsewhere.address()), Err(Error::NoCard(5))));
}

#[test]
fn a_long_scope_keeps_no_record_of_finished_transfers() {
    let job = Job::join().unwrap();
    let (port, own) = (job.tagged_port().unwrap(), job.vpid());
    let most = port.scope(|scope| {
        (0..10_000).try_fold(0, |most, _| {
            scope.send_sync(own, 0, &[])?;
            let incoming = scope.recv(own, 0, &mut [])?;
            while !incoming.test() {}
            drop(incoming);
            Ok(job.lock().operations().max(most))
        })
    });
    assert!(most.unwrap() < 100);
    assert_eq!(job.lock().operations(), 0);
}

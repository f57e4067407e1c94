//! The part of `make test-vfio` that runs in the guest, as root. `tests/vfio.rs` boots it.

mod jobs;
mod machine;
mod setup;

use std::time::Instant;

/// Runs cases in order, and prints each one's name and time.
macro_rules! run {
    ($($module:ident::$case:ident($($argument:expr)?)),+ $(,)?) => {$(
        println!("{}", stringify!($case));
        let start = Instant::now();
        $module::$case($($argument)?);
        println!("    ok in {:.1?}", start.elapsed());
    )+};
}

fn main() {
    machine::write_fabric();
    let argument = std::env::args().nth(1).expect("`--no-iommu`, or the energies of LAMMPS");
    if argument == "--no-iommu" {
        run!(setup::a_missing_iommu_is_explained());
        return;
    }
    run!(
        setup::binding_takes_root_and_gives_the_card_to_one_user(),
        setup::an_unrelated_device_is_left_alone(),
        setup::a_shared_group_is_explained_and_the_fix_works(),
        setup::an_unknown_version_is_explained(),
        setup::a_card_that_reads_as_all_ones_is_explained(),
        setup::unbinding_restores_the_earlier_driver(),
        setup::a_low_memlock_limit_is_explained(),
        setup::a_job_without_services_is_explained(),
    );
    let mut services = [0, 1].map(machine::start_node);
    run!(
        jobs::the_cards_find_each_other_and_the_doctor_finds_nothing(),
        jobs::a_card_in_use_is_neither_opened_nor_unbound(),
        jobs::a_blocked_receiver_is_woken_by_its_vector(),
        jobs::a_killed_process_harms_nobody_and_its_context_is_used_again(),
        jobs::another_user_is_refused(),
        jobs::the_context_after_the_last_is_explained(),
        jobs::the_conformance_suite_passes_and_sleeps_on_interrupts(),
        jobs::queues_take_huge_pages_and_give_them_back(),
        jobs::a_reset_under_load_is_followed_by_a_clean_run(&mut services[0]),
        jobs::a_killed_service_fails_its_processes_and_starts_again(&mut services[1]),
        jobs::lammps_gives_the_energies_that_it_gives_without_verve(&argument),
    );
    services.iter_mut().for_each(|service| service.terminate());
}

//! The facts about a machine that go into every recording. None identifies its owner.

use super::{Gpu, Result, driver, host};
use cudarc::driver::sys::CUdevice_attribute::*;
use inflight_report::recording::{Link, Machine};
use nvml_wrapper::Nvml;
use std::sync::LazyLock;

/// NVML is optional: some containers and boards do not have it.
static NVML: LazyLock<Option<Nvml>> = LazyLock::new(|| Nvml::init().ok());

pub(crate) fn describe(gpu: Option<&Gpu>) -> Result<Machine> {
    let host = Machine {
        cpu: host::cpu_name(),
        cores: host::cores() as u32,
        memory_bytes: host::memory().total,
        numa_nodes: host::numa_nodes(),
        memory_numa_node: host::numa_node_of_new_memory(),
        os: format!("{} {}", std::env::consts::OS, std::env::consts::ARCH),
        wsl: host::is_wsl(),
        virtual_machine: host::is_virtual(),
        ..Machine::default()
    };
    let Some(gpu) = gpu else { return Ok(host) };
    let context = &gpu.context;
    Ok(Machine {
        gpu: Some(context.name()?),
        gpu_address: Some(gpu.pci_address()?),
        gpu_id: context
            .uuid()
            .ok()
            .map(|uuid| short_hash(uuid.bytes.map(|byte| byte as u8))),
        gpu_memory_bytes: Some(context.total_mem()? as u64),
        driver: NVML.as_ref().and_then(|nvml| nvml.sys_driver_version().ok()),
        cuda: Some(driver::dotted(driver::cuda_version()?)),
        copy_engines: Some(
            context.attribute(CU_DEVICE_ATTRIBUTE_ASYNC_ENGINE_COUNT)? as u32
        ),
        integrated: Some(context.attribute(CU_DEVICE_ATTRIBUTE_INTEGRATED)? != 0),
        link: gpu.link()?,
        gpu_numa_node: host::numa_node_of(&gpu.pci_address()?),
        ..host
    })
}

/// Too short to lead back to the card.
fn short_hash(bytes: [u8; 16]) -> String {
    let word = u128::from_le_bytes(bytes);
    format!("{:08x}", word % 0xffff_fffb)
}

impl Gpu {
    /// The link's state at this moment. An idle link may slow down to save power.
    pub fn link(&self) -> Result<Option<Link>> {
        // A GPU in the host's memory, or on a coherent link as in a GH200, reports a
        // PCIe link that its data does not cross.
        for other_way in [
            CU_DEVICE_ATTRIBUTE_INTEGRATED,
            CU_DEVICE_ATTRIBUTE_HOST_NATIVE_ATOMIC_SUPPORTED,
        ] {
            if self.context.attribute(other_way)? != 0 {
                return Ok(None);
            }
        }
        // By address, because CUDA and NVML number devices differently.
        let address = self.pci_address()?;
        Ok(NVML.as_ref().and_then(|nvml| {
            let device = nvml.device_by_pci_bus_id(address).ok()?;
            Some(Link {
                generation: device.current_pcie_link_gen().ok()?,
                width: device.current_pcie_link_width().ok()?,
                max_generation: device.max_pcie_link_gen().ok()?,
                max_width: device.max_pcie_link_width().ok()?,
            })
        }))
    }

    fn pci_address(&self) -> Result<String> {
        let domain = self.context.attribute(CU_DEVICE_ATTRIBUTE_PCI_DOMAIN_ID)?;
        let bus = self.context.attribute(CU_DEVICE_ATTRIBUTE_PCI_BUS_ID)?;
        let device = self.context.attribute(CU_DEVICE_ATTRIBUTE_PCI_DEVICE_ID)?;
        Ok(format!("{domain:04x}:{bus:02x}:{device:02x}.0"))
    }
}

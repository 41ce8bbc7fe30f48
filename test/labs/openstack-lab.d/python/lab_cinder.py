"""Cinder volume driver that stores nothing: a volume is only its record.

Volume metadata steers the creation:

    lab_fail=1        the volume ends in error
    lab_build_time=N  the volume stays in creating for N more seconds
"""

import time

from cinder import exception
from cinder.volume import driver


class LabDriver(driver.VolumeDriver):
    VERSION = '1.0'

    def check_for_setup_error(self):
        pass

    def get_volume_stats(self, refresh=False):
        return {
            'volume_backend_name': self.configuration.config_group,
            'vendor_name': 'lab',
            'driver_version': self.VERSION,
            'storage_protocol': 'lab',
            'total_capacity_gb': 10_000_000,
            'free_capacity_gb': 10_000_000,
            'reserved_percentage': 0,
        }

    def create_volume(self, volume):
        time.sleep(float(volume.metadata.get('lab_build_time', 0)))
        if volume.metadata.get('lab_fail') == '1':
            raise exception.VolumeBackendAPIException(data='lab_fail=1 is set')

    def clone_image(self, context, volume, image_location, image_meta, image_service):
        # Claiming a clone spares the download, and with it qemu-img.
        self.create_volume(volume)
        return None, True

    def initialize_connection(self, volume, connector):
        return {'driver_volume_type': 'lab', 'data': {}}

    def _nothing(self, *args, **kwargs):
        return None

    create_cloned_volume = create_volume_from_snapshot = _nothing
    extend_volume = delete_volume = _nothing
    create_snapshot = delete_snapshot = _nothing
    create_export = ensure_export = remove_export = terminate_connection = _nothing

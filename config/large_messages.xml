<?xml version="1.0" encoding="UTF-8"?>
<!-- For a driver that publishes large point clouds as best effort over Fast DDS, on the shield's
     machine: room for them in shared memory. Set FASTRTPS_DEFAULT_PROFILES_FILE to this file. -->
<profiles xmlns="http://www.eprosima.com">
  <transport_descriptors>
    <transport_descriptor>
      <transport_id>large_messages</transport_id>
      <type>SHM</type>
      <segment_size>33554432</segment_size>
    </transport_descriptor>
  </transport_descriptors>
  <participant profile_name="large_messages" is_default_profile="true">
    <rtps>
      <userTransports>
        <transport_id>large_messages</transport_id>
      </userTransports>
    </rtps>
  </participant>
</profiles>

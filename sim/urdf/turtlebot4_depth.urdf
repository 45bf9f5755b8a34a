<?xml version="1.0"?>
<!-- A round differential base with the outer dimensions of a TurtleBot 4, its tower and its camera.
     base_link is midway between the wheels. Masses and inertias are estimates.
     The body is 36 mm above the floor, higher than the real one, so that it clears a 10° ramp. -->
<robot name="turtlebot4_depth">
  <simulate_as_written/>
  <link name="base_link">
    <inertial>
      <origin xyz="0.03 0 0.03"/>
      <mass value="3.6"/>
      <inertia ixx="0.04" iyy="0.04" izz="0.05" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <collision>
      <origin xyz="0 0 0.065" rpy="0 0 0"/>
      <geometry><cylinder radius="0.171" length="0.13"/></geometry>
    </collision>
    <collision>
      <origin xyz="0 0 0.2225" rpy="0 0 0"/>
      <geometry><cylinder radius="0.14" length="0.185"/></geometry>
    </collision>
  </link>

  <link name="left">
    <inertial>
      <origin xyz="0 0 0"/>
      <mass value="0.15"/>
      <inertia ixx="0.0005" iyy="0.0005" izz="0.0005" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <collision>
      <origin xyz="0 0 0" rpy="1.5707963 0 0"/>
      <geometry><cylinder radius="0.03575" length="0.015"/></geometry>
    </collision>
  </link>
  <joint name="left_wheel" type="continuous">
    <parent link="base_link"/>
    <child link="left"/>
    <origin xyz="0 0.1165 0" rpy="0 0 0"/>
    <axis xyz="0 1 0"/>
  </joint>

  <link name="right">
    <inertial>
      <origin xyz="0 0 0"/>
      <mass value="0.15"/>
      <inertia ixx="0.0005" iyy="0.0005" izz="0.0005" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <collision>
      <origin xyz="0 0 0" rpy="1.5707963 0 0"/>
      <geometry><cylinder radius="0.03575" length="0.015"/></geometry>
    </collision>
  </link>
  <joint name="right_wheel" type="continuous">
    <parent link="base_link"/>
    <child link="right"/>
    <origin xyz="0 -0.1165 0" rpy="0 0 0"/>
    <axis xyz="0 1 0"/>
  </joint>

  <link name="caster">
    <inertial>
      <origin xyz="0 0 0"/>
      <mass value="0.01"/>
      <inertia ixx="1e-06" iyy="1e-06" izz="1e-06" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <collision>
      <origin xyz="0 0 0" rpy="0 0 0"/>
      <geometry><sphere radius="0.01"/></geometry>
    </collision>
  </link>
  <joint name="caster_mount" type="fixed">
    <parent link="base_link"/>
    <child link="caster"/>
    <origin xyz="0.125 0 -0.02575" rpy="0 0 0"/>
  </joint>

  <link name="rplidar_link"/>
  <joint name="lidar_mount" type="fixed">
    <parent link="base_link"/>
    <child link="rplidar_link"/>
    <origin xyz="-0.04 0 0.157" rpy="0 0 1.5707963"/>
  </joint>

  <link name="camera_optical_frame"/>
  <joint name="camera_mount" type="fixed">
    <parent link="base_link"/>
    <child link="camera_optical_frame"/>
    <origin xyz="-0.06 0 0.208" rpy="-1.5707963 0 -1.5707963"/>
  </joint>
</robot>

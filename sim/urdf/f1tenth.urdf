<?xml version="1.0"?>
<!-- A 1:10 racing car with the wheelbase and steering of an F1TENTH car, driven on all wheels.
     base_link is the middle of the rear axle. Masses and inertias are estimates. -->
<robot name="f1tenth">
  <simulate_as_written/>
  <link name="base_link">
    <inertial>
      <origin xyz="0.165 0 0.02"/>
      <mass value="3.2"/>
      <inertia ixx="0.012" iyy="0.04" izz="0.04" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <collision>
      <origin xyz="0.165 0 0.03" rpy="0 0 0"/>
      <geometry><box size="0.56 0.31 0.1"/></geometry>
    </collision>
  </link>

  <link name="rear_left">
    <inertial>
      <origin xyz="0 0 0"/>
      <mass value="0.1"/>
      <inertia ixx="0.0001" iyy="0.00015" izz="0.0001" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <collision>
      <origin xyz="0 0 0" rpy="1.5707963 0 0"/>
      <geometry><cylinder radius="0.05" length="0.045"/></geometry>
    </collision>
  </link>
  <joint name="rear_left_wheel" type="continuous">
    <parent link="base_link"/>
    <child link="rear_left"/>
    <origin xyz="0 0.11 0" rpy="0 0 0"/>
    <axis xyz="0 1 0"/>
  </joint>

  <link name="rear_right">
    <inertial>
      <origin xyz="0 0 0"/>
      <mass value="0.1"/>
      <inertia ixx="0.0001" iyy="0.00015" izz="0.0001" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <collision>
      <origin xyz="0 0 0" rpy="1.5707963 0 0"/>
      <geometry><cylinder radius="0.05" length="0.045"/></geometry>
    </collision>
  </link>
  <joint name="rear_right_wheel" type="continuous">
    <parent link="base_link"/>
    <child link="rear_right"/>
    <origin xyz="0 -0.11 0" rpy="0 0 0"/>
    <axis xyz="0 1 0"/>
  </joint>

  <link name="left_knuckle">
    <inertial>
      <origin xyz="0 0 0"/>
      <mass value="0.02"/>
      <inertia ixx="1e-05" iyy="1e-05" izz="1e-05" ixy="0" ixz="0" iyz="0"/>
    </inertial>
  </link>
  <joint name="left_steering" type="revolute">
    <parent link="base_link"/>
    <child link="left_knuckle"/>
    <origin xyz="0.33 0.11 0" rpy="0 0 0"/>
    <axis xyz="0 0 1"/>
    <limit lower="-0.419" upper="0.419" velocity="3.2" effort="2"/>
  </joint>

  <link name="front_left">
    <inertial>
      <origin xyz="0 0 0"/>
      <mass value="0.1"/>
      <inertia ixx="0.0001" iyy="0.00015" izz="0.0001" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <collision>
      <origin xyz="0 0 0" rpy="1.5707963 0 0"/>
      <geometry><cylinder radius="0.05" length="0.045"/></geometry>
    </collision>
  </link>
  <joint name="front_left_wheel" type="continuous">
    <parent link="left_knuckle"/>
    <child link="front_left"/>
    <origin xyz="0 0 0" rpy="0 0 0"/>
    <axis xyz="0 1 0"/>
  </joint>

  <link name="right_knuckle">
    <inertial>
      <origin xyz="0 0 0"/>
      <mass value="0.02"/>
      <inertia ixx="1e-05" iyy="1e-05" izz="1e-05" ixy="0" ixz="0" iyz="0"/>
    </inertial>
  </link>
  <joint name="right_steering" type="revolute">
    <parent link="base_link"/>
    <child link="right_knuckle"/>
    <origin xyz="0.33 -0.11 0" rpy="0 0 0"/>
    <axis xyz="0 0 1"/>
    <limit lower="-0.419" upper="0.419" velocity="3.2" effort="2"/>
  </joint>

  <link name="front_right">
    <inertial>
      <origin xyz="0 0 0"/>
      <mass value="0.1"/>
      <inertia ixx="0.0001" iyy="0.00015" izz="0.0001" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <collision>
      <origin xyz="0 0 0" rpy="1.5707963 0 0"/>
      <geometry><cylinder radius="0.05" length="0.045"/></geometry>
    </collision>
  </link>
  <joint name="front_right_wheel" type="continuous">
    <parent link="right_knuckle"/>
    <child link="front_right"/>
    <origin xyz="0 0 0" rpy="0 0 0"/>
    <axis xyz="0 1 0"/>
  </joint>

  <link name="laser"/>
  <joint name="lidar_mount" type="fixed">
    <parent link="base_link"/>
    <child link="laser"/>
    <origin xyz="0.275 0 0.11" rpy="0 0 0"/>
  </joint>
</robot>

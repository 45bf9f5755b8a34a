<?xml version="1.0"?>
<!-- A four-wheel skid-steer base with the outer dimensions of a Clearpath Jackal,
     and a 3-D lidar on top.
     base_link is midway between the axles. Masses and inertias are estimates.
     A wheel's inertia includes its gearmotor's: with a bare wheel's, Bullet's friction
     depends so much on the heading that the robot cannot turn when it faces along an axis. -->
<robot name="jackal_3d">
  <simulate_as_written/>
  <material name="shell"><color rgba="0.95 0.75 0.1 1"/></material>
  <material name="tyre"><color rgba="0.1 0.1 0.1 1"/></material>

  <link name="base_link">
    <inertial>
      <mass value="15"/>
      <inertia ixx="0.2" iyy="0.3" izz="0.42" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <visual>
      <origin xyz="0 0 0.06"/>
      <geometry><box size="0.508 0.43 0.18"/></geometry>
      <material name="shell"/>
    </visual>
    <collision>
      <origin xyz="0 0 0.06"/>
      <geometry><box size="0.508 0.43 0.18"/></geometry>
    </collision>
  </link>

  <link name="front_left">
    <inertial>
      <mass value="0.5"/>
      <inertia ixx="0.04" iyy="0.04" izz="0.04" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <visual>
      <origin rpy="1.5707963 0 0"/>
      <geometry><cylinder radius="0.098" length="0.04"/></geometry>
      <material name="tyre"/>
    </visual>
    <collision>
      <origin rpy="1.5707963 0 0"/>
      <geometry><cylinder radius="0.098" length="0.04"/></geometry>
    </collision>
  </link>
  <joint name="front_left_wheel" type="continuous">
    <parent link="base_link"/>
    <child link="front_left"/>
    <origin xyz="0.131 0.188 0"/>
    <axis xyz="0 1 0"/>
  </joint>

  <link name="front_right">
    <inertial>
      <mass value="0.5"/>
      <inertia ixx="0.04" iyy="0.04" izz="0.04" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <visual>
      <origin rpy="1.5707963 0 0"/>
      <geometry><cylinder radius="0.098" length="0.04"/></geometry>
      <material name="tyre"/>
    </visual>
    <collision>
      <origin rpy="1.5707963 0 0"/>
      <geometry><cylinder radius="0.098" length="0.04"/></geometry>
    </collision>
  </link>
  <joint name="front_right_wheel" type="continuous">
    <parent link="base_link"/>
    <child link="front_right"/>
    <origin xyz="0.131 -0.188 0"/>
    <axis xyz="0 1 0"/>
  </joint>

  <link name="rear_left">
    <inertial>
      <mass value="0.5"/>
      <inertia ixx="0.04" iyy="0.04" izz="0.04" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <visual>
      <origin rpy="1.5707963 0 0"/>
      <geometry><cylinder radius="0.098" length="0.04"/></geometry>
      <material name="tyre"/>
    </visual>
    <collision>
      <origin rpy="1.5707963 0 0"/>
      <geometry><cylinder radius="0.098" length="0.04"/></geometry>
    </collision>
  </link>
  <joint name="rear_left_wheel" type="continuous">
    <parent link="base_link"/>
    <child link="rear_left"/>
    <origin xyz="-0.131 0.188 0"/>
    <axis xyz="0 1 0"/>
  </joint>

  <link name="rear_right">
    <inertial>
      <mass value="0.5"/>
      <inertia ixx="0.04" iyy="0.04" izz="0.04" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <visual>
      <origin rpy="1.5707963 0 0"/>
      <geometry><cylinder radius="0.098" length="0.04"/></geometry>
      <material name="tyre"/>
    </visual>
    <collision>
      <origin rpy="1.5707963 0 0"/>
      <geometry><cylinder radius="0.098" length="0.04"/></geometry>
    </collision>
  </link>
  <joint name="rear_right_wheel" type="continuous">
    <parent link="base_link"/>
    <child link="rear_right"/>
    <origin xyz="-0.131 -0.188 0"/>
    <axis xyz="0 1 0"/>
  </joint>

  <link name="lidar_3d">
    <collision>
      <origin xyz="0 0 -0.036"/>
      <geometry><cylinder radius="0.052" length="0.152"/></geometry>
    </collision>
  </link>
  <joint name="lidar_3d_mount" type="fixed">
    <parent link="base_link"/>
    <child link="lidar_3d"/>
    <origin xyz="0 0 0.262"/>
  </joint>
</robot>

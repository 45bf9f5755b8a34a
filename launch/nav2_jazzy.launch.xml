<!-- Jazzy's Nav2, with its commands sent to the shield as TwistStamped. Other arguments go on to Nav2. -->
<launch>
  <group>
    <arg name="bringup" default="$(find-pkg-share nav2_bringup)/launch/navigation_launch.py"
         description="the launch file that starts Nav2"/>
    <arg name="commands" default="cmd_vel_in" description="the shield's input, or a mux's before it"/>
    <!-- Each rule names its node: a bare cmd_vel would also cut the controller off the smoother. -->
    <set_remap from="collision_monitor:cmd_vel" to="$(var commands)"/>
    <set_remap from="docking_server:cmd_vel" to="$(var commands)"/>
    <set_parameter name="enable_stamped_cmd_vel" value="true"/>
    <include file="$(var bringup)"/>
  </group>
</launch>

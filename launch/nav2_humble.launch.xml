<!-- Humble's Nav2, with its commands sent to the shield as Twist. Other arguments go on to Nav2. -->
<launch>
  <group>
    <arg name="bringup" default="$(find-pkg-share nav2_bringup)/launch/navigation_launch.py"
         description="the launch file that starts Nav2"/>
    <arg name="commands" default="cmd_vel_in" description="the shield's input, or a mux's before it"/>
    <!-- Each rule names its node: a bare cmd_vel would also cut the controller off the smoother. -->
    <set_remap from="velocity_smoother:cmd_vel_smoothed" to="$(var commands)"/>
    <set_remap from="behavior_server:cmd_vel" to="$(var commands)"/>
    <include file="$(var bringup)"/>
  </group>
</launch>

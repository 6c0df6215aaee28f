cmake_minimum_required(VERSION 3.13)
include($ENV{PICO_SDK_PATH}/external/pico_sdk_import.cmake)
project(activity C CXX ASM)
pico_sdk_init()

add_executable(activity main.c)
target_link_libraries(activity pico_stdlib hardware_adc)
pico_enable_stdio_usb(activity 1)
pico_add_extra_outputs(activity)

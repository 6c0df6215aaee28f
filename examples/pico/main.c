/* Prints what a Raspberry Pi Pico is doing, from an analogue accelerometer on GP26 to GP28.
 * train.py writes activity.h. */
#include <stdio.h>
#include <stdlib.h>

#include "hardware/adc.h"
#include "pico/stdlib.h"

#include "activity.h"

enum { WINDOW = 64, N_AXES = 3, FIRST_PIN = 26, MILLISECONDS_APART = 20 };

static void measure(float *x) {
    long level[N_AXES] = {0}, motion[N_AXES] = {0}, before[N_AXES] = {0};
    for (int sample = 0; sample < WINDOW; sample++) {
        for (unsigned axis = 0; axis < N_AXES; axis++) {
            adc_select_input(axis);
            const long reading = adc_read();
            level[axis] += reading;
            if (sample > 0) motion[axis] += labs(reading - before[axis]);
            before[axis] = reading;
        }
        sleep_ms(MILLISECONDS_APART);
    }
    for (int axis = 0; axis < N_AXES; axis++) {
        x[ACTIVITY_LEVEL_X + axis] = (float)level[axis];
        x[ACTIVITY_MOTION_X + axis] = (float)motion[axis];
    }
}

int main(void) {
    stdio_init_all();
    adc_init();
    for (unsigned axis = 0; axis < N_AXES; axis++) adc_gpio_init(FIRST_PIN + axis);
    for (;;) {
        float x[ACTIVITY_N_COLUMNS];
        measure(x);
        puts(activity_class_name(activity_predict(x)));
    }
}

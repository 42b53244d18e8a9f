kernel void assign(global const float *restrict features, global const float *restrict centres, global int *restrict labels,
                   int count, int length, int n) {
    Index i = get_global_id(0);
    int nearest = 0;
    float least = INFINITY;
    for (int c = 0; c < count; c++) {
        float squared = 0;
        for (Index f = 0; f < length; f++) {
            float difference = features[f * n + i] - centres[c * length + f];
            squared += difference * difference;
        }
        if (squared < least) { nearest = c; least = squared; }
    }
    labels[i] = nearest;
}

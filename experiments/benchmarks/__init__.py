"""The measurements that the speed, linking, scale and accelerator experiments are made of."""

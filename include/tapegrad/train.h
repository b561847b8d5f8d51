// Layers, optimisers, batches and files.
#pragma once
